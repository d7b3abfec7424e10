"""`snapstream rank-links`: likely links from files, without Kafka."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.link import LinksFile, MinScore, Relations, Top
from snapstream.cli.options import FeaturesColumn, IdColumn
from snapstream.errors import InputError
from trainer.cli.options import Folder, Ignore


def rank_links(
    folder: Folder,
    output: LinksFile,
    arrivals: Annotated[
        Path | None,
        typer.Argument(help="New records or vectors. Without them, the graph's own entities get new links."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A file from `snapstream train`. [default: train one on the folder]")
    ] = None,
    top: Top = 10,
    relation: Relations = None,
    min_score: MinScore = None,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
    ignore: Ignore = None,
) -> None:
    """Write id,relation,inverse,partner,score for the likeliest links of each arrival to a graph."""
    from snapstream import progress
    from snapstream.linking.export import write_links
    from trainer.graph.graph import Graph
    from trainer.linking.from_files import check_relations, linker_for, ranked_links, read_arrivals

    inputs = [each.resolve() for each in (folder, arrivals, model) if each]
    if output.is_dir() or not output.parent.is_dir() or output.resolve() in inputs:
        raise InputError(f"Cannot write {output}; give -o a file that is no input, in a folder that exists.")
    with progress.shown():
        graph = Graph.load(folder, id_column=id_column, features_column=features_column, ignore=ignore or ())
        check_relations(graph, relation or [])
        new = read_arrivals(arrivals, graph, id_column, features_column)
        if model:
            linker = linker_for(graph, model)
        else:
            from trainer.training import train

            linker = train(graph).linker
        count = write_links(output, ranked_links(linker, graph, new, top, relation or []), min_score)
    print(f"Wrote {count:,} links of {len(new.ids):,} entities to {output}.")
