"""`snapstream export graph` and `snapstream export model`."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection

export = typer.Typer(name="export", help="Write what the topics hold to files.", no_args_is_help=True)


@export.command()
@connected
def graph(
    connection: Connection,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder that is new or empty.")],
) -> None:
    """Write the live entities and their edges as a graph folder."""
    from snapstream.kafka.cluster import Cluster
    from trainer.service.export import export_graph

    with Cluster(connection) as cluster:
        entities, edges = export_graph(cluster, output)
    print(f"Wrote {entities:,} entities and {edges:,} edges to {output}.")


@export.command()
@connected
def model(
    connection: Connection, output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")]
) -> None:
    """Write the live model to a file."""
    from snapstream.kafka.cluster import Cluster
    from trainer.service.export import live_model

    with Cluster(connection) as cluster:
        live = live_model(cluster)
    live.save(output)
    print(f"Wrote model {live.version} to {output}.")
