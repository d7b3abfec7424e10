"""`snapstream evaluate`: how good the communities and routes of a graph are."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.options import AsJson, FeaturesColumn, IdColumn
from snapstream.errors import InputError
from trainer.cli.options import ClassesByDefault, Ignore, TeacherName


def evaluate(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="FOLDER...", help="Graph folders, or folders of records with a truth table."),
    ],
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
    distinct: Annotated[
        bool | None,
        typer.Option(help="Whether no source holds a duplicate of its own. By default the truth table says."),
    ] = None,
) -> None:
    """Score communities and routes beside simple baselines or, given a truth table, resolved records."""
    import json
    from dataclasses import asdict

    from snapstream import progress
    from snapstream.resolver.accuracy import evaluate_records, truth_file
    from trainer.graph.reading import find_entities

    # Mistakes are refused now, not after minutes of training.
    with_truth = [folder for folder in folders if truth_file(folder)]
    graphs = [folder for folder in folders if folder not in with_truth]
    for folder in graphs:
        find_entities(folder)
    if plot and not graphs:
        raise InputError("Only graph folders have anything to plot; leave out --plot.")
    if plot:
        from trainer.evaluation.plots import plot_format

        plot_format(plot)

    from trainer.evaluation.report import Settings, evaluate_folder, report_text, save_plot

    names = None if relations is None else [name.strip() for name in relations.split(",") if name.strip()]
    settings = Settings(teacher, names, communities, seeds, id_column, features_column, tuple(ignore or ()))
    with progress.shown():
        reports = [evaluate_folder(folder, settings) for folder in graphs]
        resolved = [
            evaluate_records(folder, distinct=distinct, ignore=settings.ignore, id_column=id_column)
            for folder in with_truth
        ]
    if as_json:
        print(json.dumps([*map(asdict, reports), *map(asdict, resolved)], indent=2))
    else:
        print(*([report_text(reports)] if reports else []), *resolved, sep="\n\n")
    if plot:
        save_plot(reports, plot)
