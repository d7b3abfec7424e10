"""The trainer's commands, added to `snapstream` through an entry point."""

import typer

app = typer.Typer()
