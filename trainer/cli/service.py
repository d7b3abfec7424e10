"""`snapstream trainer`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from snapstream.cli.assign import FeaturesColumn, IdColumn
from snapstream.cli.services import on_stop_signals, run_service
from snapstream.cli.settings import LogFormat, LogLevel, MetricsHost, MetricsPort, connected
from snapstream.kafka.connection import Connection
from snapstream.monitoring.logs import start_logging


@connected
def trainer(
    connection: Connection,
    state: Annotated[Path, typer.Option(help="The folder for the trainer's store.")],
    graph: Annotated[
        Path | None, typer.Option(help="A graph folder of the entities known at the start.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Catch up, do what is due, and exit.")] = False,
    communities: Annotated[
        int | None, typer.Option(min=1, help="By default the live model's, or the root of the entity count.")
    ] = None,
    teacher: Annotated[
        Literal["auto", "snapkg"], typer.Option(help="The teacher for full refreshes.")
    ] = "auto",
    guide: Annotated[
        Path | None, typer.Option(help="A table of id,label that steers full refreshes.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For training.")] = 0,
    refresh_growth: Annotated[
        float, typer.Option(min=0, help="Refresh lightly once the graph has changed by this share; 0 never.")
    ] = 0.1,
    retrain_growth: Annotated[float, typer.Option(min=0, help="The same for a full refresh.")] = 0.5,
    refresh_every: Annotated[
        float,
        typer.Option(min=0, help="Refresh lightly after this many seconds, if anything changed; 0 never."),
    ] = 3600,
    retrain_every: Annotated[float, typer.Option(min=0, help="The same for a full refresh.")] = 86_400,
    retrain_on_drift: Annotated[
        bool, typer.Option(help="Refresh fully when arrivals stop resembling the training data.")
    ] = True,
    watch_group: Annotated[
        list[str] | None,
        typer.Option(
            help="An ER consumer group whose delay to export; repeat for more. [default: PREFIX.matchers]"
        ),
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Keep the members on `er` true, and refresh the model while workers run."""
    start_logging(log_level, log_format == "json")

    def serve() -> None:
        from snapstream.monitoring.server import monitored
        from snapstream.tuning import tune_process
        from trainer.service.graphs import GraphFolder
        from trainer.service.metrics import watch_consumers
        from trainer.service.refresh import Recipe
        from trainer.service.service import Service
        from trainer.service.triggers import Policy

        tune_process()
        policy = Policy(refresh_growth, retrain_growth, refresh_every, retrain_every, retrain_on_drift)
        recipe = Recipe(communities, teacher, str(guide.resolve()) if guide else None, seed)
        with (
            closing(Service(connection, state, policy, recipe)) as service,
            monitored(metrics_host, metrics_port, service.health, service.readiness),
        ):
            on_stop_signals(service.stop)
            if not once:
                watch_consumers(connection, watch_group or [connection.matcher_group])
            service.run(GraphFolder(graph, id_column, features_column) if graph else None, once)

    run_service(serve)
