"""`snapstream train`: from a graph folder to a model file."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.options import FeaturesColumn, IdColumn
from snapstream.errors import InputError
from trainer.cli.options import Folder, Guide, Ignore, Seed, Space, TeacherName


def train(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    communities: Annotated[
        int | None,
        typer.Option(
            min=1, help="How many. By default the square root of the entity count, or a guide's types."
        ),
    ] = None,
    teacher: TeacherName = "auto",
    guide: Guide = None,
    seed: Seed = 0,
    teacher_embeddings: Annotated[
        Path | None,
        typer.Option(help="A .npy file of your own embeddings, a row an entity, in place of a teacher."),
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
    ignore: Ignore = None,
    space: Space = None,
) -> None:
    """Learn a graph's communities, and write a model that places new entities from their features alone."""
    from snapstream import progress
    from snapstream.files.arrays import load_dense
    from trainer.graph.graph import Graph
    from trainer.graph.labels import read_labels
    from trainer.teachers import FixedEmbeddings, choose_teacher

    if teacher_embeddings and (teacher != "auto" or guide):
        raise InputError("--teacher-embeddings takes the teacher's place; leave out --teacher and --guide.")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"Cannot write {output}; give -o a file in a folder that exists.")
    with progress.shown():
        graph = Graph.load(folder, id_column=id_column, features_column=features_column, ignore=ignore or ())
        types = read_labels(guide, graph) if guide else None
        chosen = FixedEmbeddings(load_dense(teacher_embeddings)) if teacher_embeddings else teacher
        choose_teacher(chosen, types)  # Refuses a mistake before torch is loaded.

        from trainer import training
        from trainer.evaluation.training_report import training_report

        fit = training.train(graph, communities, seed, chosen, types, space=space)
        fit.model.save(output)
        report = training_report(graph, fit, None if teacher_embeddings else teacher, types)
    print(f"Wrote model {fit.model.version} to {output}.\n\n{report}")
