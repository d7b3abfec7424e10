"""`snapstream worker` and `snapstream match`."""

import logging
import os
import signal
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from snapstream.cli.settings import LogFormat, LogLevel, MetricsHost, MetricsPort, connected
from snapstream.errors import SnapstreamError
from snapstream.kafka.connection import Connection
from snapstream.monitoring.logs import start_logging

log = logging.getLogger(__name__)


def run_service(serve: Callable[[], None]) -> NoReturn:
    """Logs why a service ended, in the chosen format, and exits without waiting for client threads."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 1
    try:
        serve()
        status = 0
    except KeyboardInterrupt:
        status = 0
    except SnapstreamError as error:
        log.error("%s", error)
    except Exception:
        log.exception("Stopping on an unexpected error; nothing unfinished was committed.")
    os._exit(status)


def on_stop_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())


def _share(budget: float | None) -> float | None:
    if budget is not None and not 0 <= budget <= 1:
        raise typer.BadParameter("a budget is a share from 0 to 1, such as 0.05.")
    return budget


@connected
def worker(
    connection: Connection,
    er_budget: Annotated[
        float | None,
        typer.Option(
            callback=_share,
            help="The mean share of known entities that an arrival meets; 0 is home only. "
            "[default: min(0.05, 4/K)]",
        ),
    ] = None,
    lp_budget: Annotated[
        float | None,
        typer.Option(callback=_share, help="The same for each link target. [default: min(0.1, 16/K)]"),
    ] = None,
    stall_timeout: Annotated[
        float,
        typer.Option(min=2, help="Exit if a write takes this many seconds; /healthz fails at half of it."),
    ] = 120,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Route arrivals from `entities` to `er` and `lp`. Start more of them to scale."""
    start_logging(log_level, log_format == "json")

    def serve() -> None:
        from snapstream.worker.app import WorkerSettings, run_worker
        from snapstream.worker.router import Budgets

        run_worker(
            connection,
            WorkerSettings(Budgets(er_budget, lp_budget), metrics_host, metrics_port, stall_timeout),
        )

    run_service(serve)


@connected
def match(
    connection: Connection,
    top: Annotated[
        int, typer.Option(min=1, max=100, help="The most candidates to report for an arrival.")
    ] = 5,
    min_score: Annotated[
        float, typer.Option(min=-1, max=1, help="Leave out candidates below this cosine.")
    ] = 0,
    group: Annotated[str | None, typer.Option(help="The consumer group. [default: PREFIX.matchers]")] = None,
    idle_timeout: Annotated[
        float | None, typer.Option(min=0, help="Exit after this many seconds without a record.")
    ] = None,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Score each arrival's candidates by cosine, and write the best to `matches`."""
    start_logging(log_level, log_format == "json")

    def serve() -> None:
        from snapstream.clients.er_consumer import ErConsumer
        from snapstream.clients.matcher import run_matcher
        from snapstream.kafka.cluster import Cluster
        from snapstream.kafka.writer import Writer
        from snapstream.tuning import tune_process

        tune_process()
        with Cluster(connection) as cluster:
            cluster.require("er", "matches")
        with (
            ErConsumer(group or connection.matcher_group, connection, idle_timeout) as consumer,
            Writer(connection) as writer,
        ):
            on_stop_signals(consumer.stop)
            log.info("Matching the arrivals on %s.", connection.topic("er"))
            run_matcher(consumer, writer, connection.topic("matches"), top, min_score)

    run_service(serve)
