"""How settings reach a command: a flag, else its SNAPSTREAM_* variable, else the default."""

import difflib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any

import typer

from snapstream.errors import SettingsError
from snapstream.kafka.connection import Connection, variable

_CONNECTION_FLAGS = [setting for setting in fields(Connection) if setting.metadata["flag"]]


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
    return with_options(with_connection, shared)


def with_options(wrapper: Any, options: list[inspect.Parameter]) -> Callable[..., None]:
    """Shows typer the wrapped command's own options, and these after them."""
    own = [each for each in inspect.signature(wrapper).parameters.values() if each.name != "connection"]
    wrapper.__signature__ = inspect.Signature([*own, *options])
    wrapper.__annotations__ = {each.name: each.annotation for each in (*own, *options)}
    return wrapper


def _options(command: Any) -> Iterator[Any]:
    yield from (parameter for parameter in command.params if parameter.param_type_name == "option")
    for subcommand in getattr(command, "commands", {}).values():
        yield from _options(subcommand)


def bind_variables(command: Any) -> set[str]:
    """Lets a variable stand for each option of every command, and returns all their names."""
    known = {variable(setting.name) for setting in fields(Connection)} | {variable("page_token")}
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
