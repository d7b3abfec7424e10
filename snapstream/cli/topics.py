"""`snapstream topics` and `snapstream dlq`."""

import sys
from typing import Annotated

import typer

from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection

topics = typer.Typer(name="topics", help="Make the topics.", no_args_is_help=True)
dlq = typer.Typer(name="dlq", help="Work with refused records.", no_args_is_help=True)

Partitions = Annotated[
    int, typer.Option(min=1, max=10_000, help="The most workers, or consumers, that can share the work.")
]
Replication = Annotated[
    int | None, typer.Option(min=1, help="Copies of each record. [default: 3, or one on each broker]")
]


@topics.command()
@connected
def create(
    connection: Connection,
    partitions: Partitions = 12,
    replication: Replication = None,
) -> None:
    """Make the topics that are missing, and check the settings of those that exist."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.topics import TOPICS

    with Cluster(connection) as cluster:
        made = cluster.create_topics(partitions, replication)
        for name in TOPICS:
            count = len(cluster.partitions(name))
            print(f"{connection.topic(name)}: {'created' if name in made else 'exists'}, partitions: {count}")
        for weakness in cluster.weaknesses(*TOPICS):
            print(f"Warning: {weakness}", file=sys.stderr)


@dlq.command()
@connected
def replay(connection: Connection) -> None:
    """Send each refused record back to its topic, once."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.operations.replay import replay_dead_letters

    with Cluster(connection) as cluster:
        print(
            "; ".join(f"{count} {outcome}" for outcome, count in replay_dead_letters(cluster).items()) + "."
        )
