"""The trainer's commands, added to `snapstream` through an entry point."""

import typer

from trainer.cli.inspect import inspect

app = typer.Typer()
app.command()(inspect)
