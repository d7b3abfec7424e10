"""`snapstream run`."""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.lifecycle import service
from snapstream.cli.options import IdColumn, MetricsHost
from snapstream.cli.topics import Partitions, Replication
from snapstream.errors import InputError
from snapstream.kafka.connection import Connection

log = logging.getLogger(__name__)


@service
def run(
    connection: Connection,
    state: Annotated[Path, typer.Option(help="The folder for what the roles keep on disk.")],
    graph: Annotated[
        Path | None, typer.Option(help="A graph folder of the entities known at the start.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A field of the records to leave out; repeat for more.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The least probability at which records are merged.")
    ] = None,
    communities: Annotated[
        int | None, typer.Option(min=1, help="How many. By default their number follows the graph.")
    ] = None,
    partitions: Partitions = 12,
    replication: Replication = None,
    id_column: IdColumn = None,
    page_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port of the resolver's page; 0 takes a free one.")
    ] = 0,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: Annotated[
        int, typer.Option(min=0, max=65531, help="The first of five ports, one a role; 0 takes free ones.")
    ] = 0,
) -> None:
    """Make the topics, and run one of every role until Ctrl-C, starting again any that ends."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.topics import TOPICS
    from snapstream.operations.pipeline import start_pipeline
    from snapstream.operations.supervisor import Supervisor

    if graph and not graph.is_dir():
        raise InputError(f"{graph} is not a folder; give --graph a graph folder, or leave it out.")
    options = {
        role: ["--metrics-host", metrics_host, "--metrics-port", metrics_port and metrics_port + place]
        for place, role in enumerate(["worker", "trainer", "match", "resolver", "link"])
    }
    options["trainer"] += _given(communities=communities, id_column=id_column)
    options["trainer"] += [f"--ignore={field}" for field in ignore or ()]
    options["resolver"] += _given(threshold=threshold, page_port=page_port)
    with Supervisor(connection) as supervisor:
        with Cluster(connection) as cluster:
            if made := cluster.create_topics(partitions, replication):
                log.info("Made the topics %s, under the prefix %s.", ", ".join(made), connection.prefix)
            for weakness in cluster.weaknesses(*TOPICS):
                log.warning("%s", weakness)
            start_pipeline(supervisor, cluster, state, graph, options)
        log.info("Every role has started. Send records with `snapstream send`; Ctrl-C stops all.")
        while True:
            supervisor.tend()
            time.sleep(0.2)


def _given(**options: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
