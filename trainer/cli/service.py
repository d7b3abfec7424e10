"""`snapstream trainer`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.lifecycle import on_stop_signals, service
from snapstream.cli.options import FeaturesColumn, IdColumn, MetricsHost, MetricsPort
from snapstream.kafka.connection import Connection
from trainer.cli.options import Guide, Ignore, Seed, Space, TeacherName


@service
def trainer(
    connection: Connection,
    state: Annotated[Path, typer.Option(help="The folder for the trainer's store.")],
    graph: Annotated[
        Path | None, typer.Option(help="A graph folder of the entities known at the start, if any.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Catch up, do what is due, and exit.")] = False,
    communities: Annotated[
        int | None,
        typer.Option(min=1, help="Fixes their number. By default it follows the root of the entity count."),
    ] = None,
    teacher: TeacherName = "auto",
    guide: Guide = None,
    seed: Seed = 0,
    ignore: Ignore = None,
    space: Space = None,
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
) -> None:
    """Keep the members on `er` true, and refresh the model while workers run."""
    from snapstream.monitoring.server import monitored
    from snapstream.tuning import tune_process
    from trainer.service.graphs import GraphFolder
    from trainer.service.metrics import watch_consumers
    from trainer.service.refresh import Recipe
    from trainer.service.service import Service
    from trainer.service.triggers import Policy

    tune_process()
    policy = Policy(refresh_growth, retrain_growth, refresh_every, retrain_every, retrain_on_drift)
    recipe = Recipe(
        communities, teacher, str(guide.resolve()) if guide else None, seed, tuple(ignore or ()), space
    )
    with (
        closing(Service(connection, state, policy, recipe)) as running,
        monitored(metrics_host, metrics_port, running.health, running.readiness),
    ):
        on_stop_signals(running.stop)
        if not once:
            watch_consumers(connection, watch_group or [connection.matcher_group])
        running.run(GraphFolder(graph, id_column, features_column) if graph else None, once)
