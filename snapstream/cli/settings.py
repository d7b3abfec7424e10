"""How settings reach a command: a flag, else its SNAPSTREAM_* variable, else the default."""

import difflib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any, Literal

import typer

from snapstream.errors import SettingsError
from snapstream.kafka.connection import Connection, variable

MetricsHost = Annotated[str, typer.Option(help="The address for /metrics, /healthz and /readyz.")]
MetricsPort = Annotated[
    int, typer.Option(min=0, max=65535, help="Their port; 0 takes a free one and logs it.")
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option(case_sensitive=False, help="The least that is logged."),
]
LogFormat = Annotated[
    Literal["text", "json"], typer.Option(case_sensitive=False, help="The form of log lines.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Secrets have no flag, since any user of the machine can read a command line.
_CONNECTION_FLAGS = [setting for setting in fields(Connection) if not setting.metadata["secret"]]


def connected(command: Callable[..., None], optional: bool = False) -> Callable[..., None]:
    """Gives a command the connection's flags, and passes them on as its `connection`.

    Where that is `optional`, it is None unless a broker is named.
    """

    @wraps(command)
    def with_connection(**arguments: Any) -> None:
        settings = {setting.name: arguments.pop(setting.name) for setting in _CONNECTION_FLAGS}
        command(
            connection=Connection(**settings) if settings["broker"] or not optional else None, **arguments
        )

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "connection"]
    shared = [
        inspect.Parameter(
            setting.name,
            inspect.Parameter.KEYWORD_ONLY,
            default="" if optional and setting.name == "broker" else setting.metadata["default"],
            annotation=Annotated[
                str,
                typer.Option(help=setting.metadata["help"], show_default=bool(setting.metadata["default"])),
            ],
        )
        for setting in _CONNECTION_FLAGS
    ]
    with_connection.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    with_connection.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return with_connection


def _options(command: Any) -> Iterator[Any]:
    yield from (parameter for parameter in command.params if parameter.param_type_name == "option")
    for subcommand in getattr(command, "commands", {}).values():
        yield from _options(subcommand)


def bind_variables(command: Any) -> set[str]:
    """Lets a variable stand for each option of every command, and returns all their names."""
    known = {variable(setting.name) for setting in fields(Connection)}
    for option in _options(command):
        option.envvar = variable(max(option.opts, key=len).removeprefix("--"))
        known.add(option.envvar)
    return known


def refuse_misspelt(known: set[str]) -> None:
    for name in sorted(os.environ.keys() - known):
        if not name.startswith("SNAPSTREAM_"):
            continue
        endings = [each.removeprefix("SNAPSTREAM_") for each in known]
        if meant := difflib.get_close_matches(name.removeprefix("SNAPSTREAM_"), endings, n=1, cutoff=0.8):
            raise SettingsError(f"{name} is not a setting; did you mean {variable(meant[0])}?")
        # Not refused: Kubernetes makes up such names for a service called snapstream.
        print(f"Ignoring {name}, which is not a setting.", file=sys.stderr)
