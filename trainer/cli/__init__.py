"""The trainer's commands, added to `snapstream` through an entry point."""

import typer

from trainer.cli.datasets import datasets
from trainer.cli.inspect import inspect

app = typer.Typer()
app.command()(inspect)
app.add_typer(datasets)
