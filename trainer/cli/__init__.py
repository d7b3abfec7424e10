"""The trainer's commands, added to `snapstream` through an entry point."""

import typer

from trainer.cli.datasets import datasets
from trainer.cli.demo import demo
from trainer.cli.evaluate import evaluate
from trainer.cli.export import export
from trainer.cli.inspect import inspect
from trainer.cli.rank_links import rank_links
from trainer.cli.service import trainer
from trainer.cli.train import train

app = typer.Typer()
app.command()(demo)
app.command()(trainer)
app.command()(inspect)
app.command()(train)
app.command()(evaluate)
app.command()(rank_links)
app.add_typer(datasets)
app.add_typer(export)
