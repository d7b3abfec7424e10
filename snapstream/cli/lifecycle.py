"""How a service's command starts, logs and ends."""

import logging
import os
import signal
from collections.abc import Callable
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any, Literal, NoReturn

import typer

from snapstream.cli.settings import connected, with_options
from snapstream.errors import SnapstreamError
from snapstream.kafka.connection import variable
from snapstream.monitoring.logs import start_logging

log = logging.getLogger(__name__)

LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option(case_sensitive=False, help="The least that is logged."),
]
LogFormat = Annotated[
    Literal["text", "json"], typer.Option(case_sensitive=False, help="The form of log lines.")
]
_LOG_OPTIONS = [
    Parameter("log_level", Parameter.KEYWORD_ONLY, default="info", annotation=LogLevel),
    Parameter("log_format", Parameter.KEYWORD_ONLY, default="text", annotation=LogFormat),
]


def service(serve: Callable[..., None]) -> Callable[..., None]:
    """A connected command that logs why it ended, and exits without waiting for client threads."""

    @wraps(serve)
    def run(log_level: str, log_format: str, **arguments: Any) -> NoReturn:
        start_logging(log_level, log_format == "json", serve.__name__)
        # For the processes that this one starts.
        os.environ.update({variable("log_level"): log_level, variable("log_format"): log_format})
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        status = 1
        try:
            serve(**arguments)
            status = 0
        except KeyboardInterrupt:
            status = 0
        except SnapstreamError as error:
            log.error("%s", error)
        except Exception:
            log.exception("Stopping on an unexpected error; nothing unfinished was committed.")
        os._exit(status)

    return connected(with_options(run, _LOG_OPTIONS))


def on_stop_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
