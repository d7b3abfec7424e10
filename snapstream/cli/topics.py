"""`snapstream topics` and `snapstream dlq`."""

from typing import Annotated

import typer

from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection

topics = typer.Typer(name="topics", help="Make the topics.", no_args_is_help=True)
dlq = typer.Typer(name="dlq", help="Work with refused records.", no_args_is_help=True)


@topics.command()
@connected
def create(
    connection: Connection,
    partitions: Annotated[
        int, typer.Option(min=1, max=10_000, help="The most workers, or consumers, that can share the work.")
    ] = 12,
) -> None:
    """Make the topics that are missing, and check the settings of those that exist."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.topics import TOPICS

    with Cluster(connection) as cluster:
        made = cluster.create_topics(partitions)
        for name in TOPICS:
            count = len(cluster.partitions(name))
            print(f"{connection.topic(name)}: {'created' if name in made else 'exists'}, partitions: {count}")


@dlq.command()
@connected
def replay(connection: Connection) -> None:
    """Send each refused record back to its topic, once."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.replay import replay_dead_letters

    with Cluster(connection) as cluster:
        print(
            "; ".join(f"{count} {outcome}" for outcome, count in replay_dead_letters(cluster).items()) + "."
        )
