"""`snapstream send`."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.options import FeaturesColumn, IdColumn
from snapstream.cli.settings import connected
from snapstream.errors import InputError
from snapstream.kafka.connection import Connection


@connected
def send(
    connection: Connection,
    features: Annotated[Path, typer.Argument(help="A .npy, .npz, .csv, .tsv or .parquet file.")],
    attrs: Annotated[Path | None, typer.Option(help="A table of attrs, by id or in the same order.")] = None,
    id_prefix: Annotated[
        str | None, typer.Option(help="Goes before the row numbers that stand in for missing ids.")
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
) -> None:
    """Send a file's entities to `entities`."""
    from snapstream import progress
    from snapstream.clients.producer import Producer
    from snapstream.files.entities import read_entities
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.registry import Registry

    with Cluster(connection) as cluster, Registry(cluster) as registry:
        live, trainer = registry.catalogue.live, registry.catalogue.trainer
        model = registry.load(live.version) if live else None
    if id_prefix is None:
        # Bare row numbers would be taken for updates of the known entities that go by them.
        id_prefix = (
            f"{features.stem}-" if trainer and trainer.numbered_ids and features.stem != "features" else ""
        )
    chunks = read_entities(
        features,
        id_column=id_column,
        features_column=features_column,
        attrs_path=attrs,
        id_prefix=id_prefix,
        columns=model.columns if model else None,
    )
    ids: list[str] = []
    count = 0
    with Producer(connection) as producer, progress.shown():
        for chunk in progress.track(chunks, "Sending"):
            if model and (width := chunk.features.shape[1]) != model.width:
                raise InputError(f"{features} has {width} features, but the live model takes {model.width}.")
            producer.send_many(chunk.ids, chunk.features, chunk.attrs)
            ids = [*(ids[:1] or [chunk.ids[0]]), chunk.ids[len(chunk) - 1]]
            count += len(chunk)
    print(f"Sent {count:,} entities to {connection.topic('entities')}, from id {ids[0]!r} to {ids[1]!r}.")
