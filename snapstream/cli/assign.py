"""`snapstream assign`: communities for a file of entities, without Kafka."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from snapstream.cli.options import FeaturesColumn, IdColumn, ModelFile
from snapstream.errors import InputError

if TYPE_CHECKING:
    from snapstream.files.ids import Ids
    from snapstream.model import Model


def assign(
    model_path: ModelFile,
    file: Annotated[
        Path,
        typer.Argument(help="Records or vectors, as the model was trained on. - is JSON lines on stdin."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The CSV file to write, instead of stdout.")
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
) -> None:
    """Write id,community,confidence for each entity of a file, from its fields or features alone."""
    import pyarrow as pa

    from snapstream import progress
    from snapstream.files.csv_output import csv_lines
    from snapstream.files.stdin import on_disk
    from snapstream.model import Model
    from snapstream.saving import written_whole

    if output and output.resolve() in (model_path.resolve(), file.resolve()):
        raise InputError(f"{output} is an input of this command; give -o another file.")
    model = Model.load(model_path)
    header = b"id,community,confidence\n"
    bars = progress.shown() if output or not sys.stdout.isatty() else nullcontext()
    with (
        on_disk(file) as path,
        written_whole(output) if output else nullcontext(sys.stdout.buffer) as out,
        bars,
    ):
        for ids, rows in progress.track(_chunks(model, path, id_column, features_column), "Assigning"):
            homes, confidences = model.homes(rows)
            out.write(header)
            out.write(csv_lines(ids.text, pa.array(homes), pa.array(confidences.round(4))))
            header = b""


def _chunks(
    model: "Model", path: Path, id_column: str | None, features_column: str | None
) -> Iterator[tuple["Ids", Any]]:
    from snapstream.files.entities import read_entities
    from snapstream.files.records import open_records

    if model.takes_records:
        if features_column:
            raise InputError("The model takes records, not vectors; leave out --features-column.")
        for records in open_records(path, id_column=id_column).chunks():
            yield records.ids, records.fields
        return
    for chunk in read_entities(
        path, id_column=id_column, features_column=features_column, columns=model.columns, width=model.width
    ):
        if (width := chunk.features.shape[1]) != model.width:
            raise InputError(
                f"{path} has {width} features, but the model was trained on {model.width}; give the same "
                "features as in training."
            )
        yield chunk.ids, chunk.features
