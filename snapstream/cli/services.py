"""`snapstream worker` and `snapstream match`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from snapstream.cli.lifecycle import on_stop_signals, service
from snapstream.cli.options import MetricsHost, MetricsPort
from snapstream.kafka.connection import Connection


def _share(budget: float | None) -> float | None:
    if budget is not None and not 0 <= budget <= 1:
        raise typer.BadParameter("a budget is a share from 0 to 1, such as 0.05.")
    return budget


@service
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
    compression: Annotated[
        Literal["none", "lz4", "zstd"], typer.Option(help="Trades the worker's CPU for the broker's disk.")
    ] = "none",
    stall_timeout: Annotated[
        float,
        typer.Option(min=2, help="Exit if a write takes this many seconds; /healthz fails at half of it."),
    ] = 120,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
) -> None:
    """Route arrivals from `entities` to `er` and `lp`. Start more of them to scale."""
    from snapstream.worker.app import WorkerSettings, run_worker
    from snapstream.worker.router import Budgets

    run_worker(
        connection,
        WorkerSettings(Budgets(er_budget, lp_budget), compression, metrics_host, metrics_port, stall_timeout),
    )


@service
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
    state: Annotated[
        Path | None,
        typer.Option(help="A folder of its own, for a copy of its communities that speeds up restarts."),
    ] = None,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
) -> None:
    """Score each arrival's candidates by cosine, and write the best to `matches`."""
    from snapstream.monitoring.server import monitored
    from snapstream.operations.matcher_service import MatcherService
    from snapstream.tuning import tune_process

    tune_process()
    with (
        MatcherService(connection, group or connection.matcher_group, idle_timeout, state) as running,
        monitored(metrics_host, metrics_port, running.health, running.health),
    ):
        on_stop_signals(running.stop)
        running.run(top, min_score)
