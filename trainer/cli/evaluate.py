"""`snapstream evaluate`: how good the communities and routes of a graph are."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.options import AsJson, FeaturesColumn, IdColumn
from trainer.cli.options import ClassesByDefault, Ignore, TeacherName


def evaluate(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Graph folders.")],
    teacher: TeacherName = "auto",
    relations: Annotated[
        str | None, typer.Option(help="Use only these relations, between commas; '' for none.")
    ] = None,
    communities: ClassesByDefault = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many runs to average.")] = 5,
    as_json: AsJson = False,
    plot: Annotated[
        Path | None,
        typer.Option(help="A .png, .svg or .pdf for accuracy against homophily, and recall against share."),
    ] = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
    ignore: Ignore = None,
) -> None:
    """Score communities against labels, beside k-means, and routes against matches and held-out links."""
    import json
    from dataclasses import asdict

    from snapstream import progress
    from trainer.graph.reading import find_entities

    # Mistakes are refused now, not after minutes of training.
    for folder in folders:
        find_entities(folder)
    if plot:
        from trainer.evaluation.plots import plot_format

        plot_format(plot)

    from trainer.evaluation.report import Settings, evaluate_folder, report_text, save_plot

    names = None if relations is None else [name.strip() for name in relations.split(",") if name.strip()]
    settings = Settings(teacher, names, communities, seeds, id_column, features_column, tuple(ignore or ()))
    with progress.shown():
        reports = [evaluate_folder(folder, settings) for folder in folders]
    print(json.dumps(list(map(asdict, reports)), indent=2) if as_json else report_text(reports))
    if plot:
        save_plot(reports, plot)
