"""`snapstream assign`: communities for a file of entities, without Kafka."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.options import FEATURES_HELP, FeaturesColumn, IdColumn, ModelFile
from snapstream.errors import InputError


def assign(
    model_path: ModelFile,
    features: Annotated[Path, typer.Argument(help=FEATURES_HELP)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The CSV file to write, instead of stdout.")
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
) -> None:
    """Write id,community,confidence for each entity of a file, from its features alone."""
    import pyarrow as pa

    from snapstream import progress
    from snapstream.files.csv_output import csv_lines
    from snapstream.files.entities import read_entities
    from snapstream.model import Model
    from snapstream.saving import written_whole

    if output and output.resolve() in (model_path.resolve(), features.resolve()):
        raise InputError(f"{output} is an input of this command; give -o another file.")
    model = Model.load(model_path)
    chunks = read_entities(
        features, id_column=id_column, features_column=features_column, columns=model.columns
    )
    header = b"id,community,confidence\n"
    bars = progress.shown() if output or not sys.stdout.isatty() else nullcontext()
    with written_whole(output) if output else nullcontext(sys.stdout.buffer) as file, bars:
        for chunk in progress.track(chunks, "Assigning"):
            if (width := chunk.features.shape[1]) != model.width:
                raise InputError(
                    f"{features} has {width} features, but the model was trained on {model.width}; give the "
                    "same features as in training."
                )
            homes, confidences = model.homes(chunk.features)
            file.write(header)
            file.write(csv_lines(chunk.ids.text, pa.array(homes), pa.array(confidences.round(4))))
            header = b""
