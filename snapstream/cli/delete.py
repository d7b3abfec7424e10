"""`snapstream delete`."""

from typing import Annotated

import typer

from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection


@connected
def delete(
    connection: Connection,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As they were sent, such as buy/5.")],
) -> None:
    """Delete entities. Every role drops them, and their answers are corrected."""
    from snapstream.clients.producer import Producer

    with Producer(connection) as producer:
        producer.delete_many(ids)
    print(f"Sent {len(ids):,} {'delete' if len(ids) == 1 else 'deletes'} to {connection.topic('entities')}.")
