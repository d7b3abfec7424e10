"""`snapstream send`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from snapstream.cli.options import FEATURES_HELP, FeaturesColumn, IdColumn
from snapstream.cli.settings import connected
from snapstream.errors import InputError
from snapstream.kafka.connection import Connection

if TYPE_CHECKING:
    from snapstream.files.entities import Entities


@connected
def send(
    connection: Connection,
    features: Annotated[Path | None, typer.Argument(help=FEATURES_HELP)] = None,
    attrs: Annotated[Path | None, typer.Option(help="A table of attrs, by id or in the same order.")] = None,
    edges: Annotated[
        Path | None, typer.Option(help="A table of source,relation,target, with its header, for the trainer.")
    ] = None,
    id_prefix: Annotated[
        str | None, typer.Option(help="Goes before the row numbers that stand in for missing ids.")
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
) -> None:
    """Send a file's entities to `entities`, its edges to `edges`, or both. Files are checked first."""
    from snapstream import progress
    from snapstream.clients.producer import Producer
    from snapstream.files.edges import read_triples

    if features is None and (attrs or not edges):
        raise InputError("There are no entities to send; give a FEATURES file, or --edges alone.")
    triples = list(read_triples(edges)) if edges else None
    sent = []
    with Producer(connection) as producer, progress.shown():
        if features:
            columns = {"id_column": id_column, "features_column": features_column}
            ids: list[str] = []
            count = 0
            for chunk in progress.track(_chunks(connection, features, attrs, id_prefix, columns), "Sending"):
                producer.send_many(chunk.ids, chunk.features, chunk.attrs)
                ids = [*(ids[:1] or [chunk.ids[0]]), chunk.ids[len(chunk) - 1]]
                count += len(chunk)
            sent.append(
                f"{count:,} entities to {connection.topic('entities')}, from id {ids[0]!r} to {ids[1]!r}"
            )
        if triples is not None:
            sent.append(f"{producer.send_edges(triples):,} edges to {connection.topic('edges')}")
    print(f"Sent {', and '.join(sent)}.")


def _chunks(
    connection: Connection, path: Path, attrs: Path | None, id_prefix: str | None, columns: dict[str, Any]
) -> Iterator["Entities"]:
    """The file's entities, as the live model takes them."""
    from snapstream.files.entities import read_entities
    from snapstream.kafka.cluster import Cluster
    from snapstream.registry.registry import Registry

    with Cluster(connection) as cluster, Registry(cluster) as registry:
        live, trainer = registry.catalogue.live, registry.catalogue.trainer
        model = registry.load(live.version) if live else None
    if id_prefix is None:
        # Bare row numbers would be taken for updates of the known entities that go by them.
        id_prefix = f"{path.stem}-" if trainer and trainer.numbered_ids and path.stem != "features" else ""
    trained = model.columns if model else None
    for chunk in read_entities(
        path, attrs_path=attrs, id_prefix=id_prefix, columns=trained, check_first=True, **columns
    ):
        if model and (width := chunk.features.shape[1]) != model.width:
            raise InputError(f"{path} has {width} features, but the live model takes {model.width}.")
        yield chunk
