"""The graph folder: which file holds what."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from snapstream.errors import InputError
from snapstream.files.arrays import load_sparse
from snapstream.files.entities import FEATURE_SUFFIXES, Entities, read_all_entities
from snapstream.files.ids import Ids, as_text, rows_of_known
from snapstream.files.tables import TABLE_SUFFIXES, open_table
from trainer.graph.edges import read_edges
from trainer.graph.graph import Graph
from trainer.graph.labels import read_labels

Folder = str | PathLike[str]

ARRIVAL_ID_PREFIX = "arrival-"


def find_features(folder: Folder) -> Path:
    features = _find(folder, "features", FEATURE_SUFFIXES)
    if features is None:
        raise InputError(f"{folder} has no features; add features.npy, .npz, .csv, .tsv or .parquet.")
    return features


def load_graph(folder: Folder, *, id_column: str | None = None, features_column: str | None = None) -> Graph:
    entities = read_all_entities(
        find_features(folder),
        id_column=id_column,
        features_column=features_column,
        attrs_path=_find(folder, "attrs", TABLE_SUFFIXES),
    )
    edges = _find(folder, "edges", TABLE_SUFFIXES)
    relations = read_edges(edges, entities.ids) if edges else {}
    for path in Path(folder, "relations").glob("[!.]*"):
        if path.suffix != ".npz":
            raise InputError(f"{path} is no .npz matrix; move it, or put its edges in edges.csv.")
        if path.stem in relations:
            raise InputError(f"The relation {path.stem!r} is in both {edges} and {path}; keep one.")
        relations[path.stem] = load_sparse(path)
    return Graph(
        entities.features, relations, ids=entities.ids, attrs=entities.attrs, columns=entities.columns
    )


def load_labels(folder: Folder, graph: Graph) -> np.ndarray | None:
    """A class for each entity, -1 where unknown."""
    path = _find(folder, "labels", (".npy", *TABLE_SUFFIXES))
    return read_labels(path, graph) if path else None


def load_arrivals(
    folder: Folder,
    *,
    id_column: str | None = None,
    features_column: str | None = None,
    columns: Sequence[str] | None = None,
) -> Entities | None:
    """The entities to stream, with a table's features in the order of `columns`.

    Without ids of their own they are arrival-0, arrival-1 and so on, since plain row numbers would be
    taken for updates of the graph's entities.
    """
    path = _find(folder, "arrivals", FEATURE_SUFFIXES)
    if path is None:
        return None
    return read_all_entities(
        path,
        id_column=id_column,
        features_column=features_column,
        attrs_path=_find(folder, "arrival-attrs", TABLE_SUFFIXES),
        columns=columns,
        id_prefix=ARRIVAL_ID_PREFIX,
    )


def load_matches(folder: Folder, graph: Graph, arrivals: Entities) -> np.ndarray | None:
    """A row for each true duplicate: the arrival's row, then the known entity's."""
    path = _find(folder, "matches", TABLE_SUFFIXES)
    if path is None:
        return None
    table = open_table(path)
    sides = []
    for side, ids in (("arrival", arrivals.ids), ("known", graph.ids)):
        column = table.find(f"{side}_id", side)
        if column is None:
            column, ids = table.find(f"{side}_row"), Ids.numbered(0, len(ids))
        if column is None:
            raise table.error("name the columns arrival_id,known_id or arrival_row,known_row")
        sides.append(rows_of_known(ids, table, as_text(table, column, table.read([column])[0])))
    if not len(sides[0]):
        raise table.error("there are no matches; list some, or remove the file")
    return np.column_stack(sides).astype(np.int64)


def _find(folder: Folder, stem: str, suffixes: Sequence[str]) -> Path | None:
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder; give the folder that holds the graph's features file.")
    named = sorted(path for path in Path(folder).iterdir() if path.name.lower().startswith(f"{stem}."))
    found = [path for path in named if path.name.lower().removeprefix(stem) in suffixes]
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}; keep one.")
    if named and not found:  # Passing over edges.txt would silently train without edges.
        raise InputError(f"{named[0]} is in no format that is read; save it as {', '.join(suffixes)}.")
    return found[0] if found else None
