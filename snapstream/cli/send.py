"""`snapstream send`."""

from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapstream.cli.options import Distinct, FeaturesColumn, IdColumn, Source
from snapstream.cli.settings import connected
from snapstream.errors import InputError
from snapstream.kafka.connection import Connection

if TYPE_CHECKING:
    from snapstream.files.checked_file import CheckedFile
    from snapstream.files.edges import Triple
    from snapstream.files.renaming import Renaming
    from snapstream.model import Model


@connected
def send(
    connection: Connection,
    file: Annotated[
        Path | None,
        typer.Argument(
            help="Records (.csv, .tsv, .jsonl, .parquet, .xlsx, .nt, .ttl) or vectors (.npy, .npz or a "
            "table). - is JSON lines on stdin."
        ),
    ] = None,
    source: Source = None,
    distinct: Distinct = False,
    records: Annotated[
        bool | None,
        typer.Option(
            "--records/--vectors",
            help="How to read a table. [default: as the live model takes it; without one, as records if it "
            "has a column of text]",
        ),
    ] = None,
    space: Annotated[
        str | None, typer.Option(help="The name of the vectors' feature space, such as their encoder's.")
    ] = None,
    attrs: Annotated[
        Path | None, typer.Option(help="A table of the vectors' attrs, by id or in the same order.")
    ] = None,
    edges: Annotated[
        Path | None, typer.Option(help="A table of source,relation,target, with its header.")
    ] = None,
    delete_edges: Annotated[Path | None, typer.Option(help="Such a table, of edges to delete.")] = None,
    id_prefix: Annotated[
        str | None,
        typer.Option(
            help="Goes before each id. [default: none, but row numbers get the file's name and digest]"
        ),
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
) -> None:
    """Send a file's records or vectors, edges, or both. Nothing is sent unless every file is sound."""
    from snapstream import progress
    from snapstream.clients.producer import Producer
    from snapstream.files.checked_file import CheckedFile, FileOptions
    from snapstream.files.renaming import Renaming
    from snapstream.files.stdin import STDIN, on_disk

    if file is None and (attrs or not (edges or delete_edges)):
        raise InputError("There are no entities to send; give a FILE, or --edges alone.")
    if distinct and source is None and file == STDIN:
        raise InputError("--distinct speaks of a source, and stdin has no name; give one with --source.")
    renaming = Renaming(source, id_prefix or "")
    sent = []
    with on_disk(file) if file else nullcontext() as path, progress.shown():
        checked = None
        if path:
            options = FileOptions(records, id_column, features_column, attrs, source, distinct)
            checked = CheckedFile(path, _live_model(connection), options)
            if checked.numbered and id_prefix is None:
                renaming = Renaming.for_numbered_rows(path, source, named_file=path == file)
            ids = renaming.ids(checked.ids)
        own_edges = list(renaming.edges(checked.edges, checked.ids)) if checked else []
        for table in (edges, delete_edges):
            deque(_triples(table, checked, renaming), 0)

        with Producer(connection, space=space) as producer:
            if checked:
                for chunk in progress.track(checked.chunks(), "Sending"):
                    names, origin = renaming.ids(chunk.ids), chunk.source
                    producer.send_many(
                        names, chunk.features, chunk.attrs, source=origin.name, distinct=origin.distinct
                    )
                sent.append(
                    f"{len(ids):,} {'records' if checked.records else 'entities'} to "
                    f"{connection.topic('entities')}, from id {ids[0]!r} to {ids[-1]!r}"
                )
            # Deletes go first, so that an edge in both tables stays.
            if delete_edges:
                count = producer.delete_edges(_triples(delete_edges, checked, renaming))
                sent.append(f"{count:,} deletes to {connection.topic('edges')}")
            if edges or own_edges:
                count = producer.send_edges(chain(own_edges, _triples(edges, checked, renaming)))
                sent.append(f"{count:,} edges to {connection.topic('edges')}")
    print(f"Sent {', and '.join(sent)}.")


def _triples(table: Path | None, checked: "CheckedFile | None", renaming: "Renaming") -> Iterator["Triple"]:
    """A table's edges, between the ids that are sent."""
    from snapstream.files.edges import read_triples

    if table is None:
        return iter(())
    if checked and renaming.is_applied_in(read_triples(table), checked.ids):
        return read_triples(table)
    return renaming.edges(read_triples(table), checked.ids if checked else None)


def _live_model(connection: Connection) -> "Model | None":
    from snapstream.kafka.cluster import Cluster
    from snapstream.registry.registry import Registry

    with Cluster(connection) as cluster, Registry(cluster) as registry:
        live = registry.catalogue.live
        return registry.load(live.version) if live else None
