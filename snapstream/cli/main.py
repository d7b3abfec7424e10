"""The `snapstream` command. Each command imports what it needs when it runs, to keep start-up quick."""

import sys
from importlib.metadata import entry_points
from typing import Any

import typer

from snapstream.cli.assign import assign
from snapstream.cli.delete import delete
from snapstream.cli.follow import commands as follow
from snapstream.cli.link import commands as link
from snapstream.cli.model import model
from snapstream.cli.resolve import resolve
from snapstream.cli.resolver import commands as resolver
from snapstream.cli.resolver import export
from snapstream.cli.run import run
from snapstream.cli.send import send
from snapstream.cli.services import match, worker
from snapstream.cli.settings import bind_variables, refuse_misspelt
from snapstream.cli.topics import dlq, topics
from snapstream.cli.watch import status, tail, wait
from snapstream.errors import SnapstreamError
from snapstream.monitoring.logs import start_logging


def build_command() -> Any:
    app = typer.Typer(
        help="Find which records are the same thing, and what each should link to, in files or on Kafka.\n\n"
        "Every option is also a variable: --er-budget is SNAPSTREAM_ER_BUDGET. A flag wins.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
    )
    for command in (resolve, run, send, delete, wait, status, tail, worker, match, assign):
        app.command()(command)
    from_trainer = (each.load() for each in entry_points(group="snapstream.commands"))
    for group in (resolver, export, link, follow, topics, model, dlq, *from_trainer):
        _add(app, group)
    return typer.main.get_command(app)


def _add(app: typer.Typer, group: typer.Typer) -> None:
    """Groups of one name are merged, since the trainer adds to `export` too."""
    added = (each.typer_instance for each in app.registered_groups if each.typer_instance)
    if not isinstance(group.info.name, str):
        app.registered_commands += group.registered_commands
        for inner in group.registered_groups:
            _add(app, inner.typer_instance or typer.Typer())
    elif namesake := next((each for each in added if each.info.name == group.info.name), None):
        namesake.registered_commands += [
            each for each in group.registered_commands if each not in namesake.registered_commands
        ]
    else:
        app.add_typer(group)


def main() -> None:
    start_logging("warning")
    try:
        command = build_command()
        refuse_misspelt(bind_variables(command))
        command(prog_name="snapstream")
    except SnapstreamError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}: only the worker's dependencies are here; install snapstream whole.")
