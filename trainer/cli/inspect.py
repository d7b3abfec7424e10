"""`snapstream inspect`: what a graph's relations are like, before any training."""

from snapstream.cli.options import AsJson, FeaturesColumn, IdColumn
from trainer.cli.options import Folder


def inspect(
    folder: Folder,
    as_json: AsJson = False,
    id_column: IdColumn = None,
    features_column: FeaturesColumn = None,
) -> None:
    """Show each relation's homophily, and what to expect of each teacher."""
    import json

    from trainer.evaluation.inspection import inspection, inspection_text
    from trainer.graph.folder import load_labels
    from trainer.graph.graph import Graph

    graph = Graph.load(folder, id_column=id_column, features_column=features_column)
    report = inspection(graph, load_labels(folder, graph))
    print(json.dumps(report, indent=2) if as_json else inspection_text(report))
