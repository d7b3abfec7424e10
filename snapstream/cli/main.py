"""The `snapstream` command. Each command imports what it needs when it runs, to keep start-up quick."""

import sys
from importlib.metadata import entry_points

import typer

from snapstream.cli.assign import assign
from snapstream.errors import SnapstreamError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Route new knowledge-graph entities to their communities, on Kafka.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.command()(assign)
    for extension in entry_points(group="snapstream.commands"):
        app.add_typer(extension.load())
    return app


def main() -> None:
    try:
        build_app()()
    except SnapstreamError as error:
        sys.exit(f"Error: {error}")
