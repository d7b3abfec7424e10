"""Finding the files of a graph folder, and reading its entities and relations."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from snapstream.errors import InputError
from snapstream.files.arrays import load_sparse
from snapstream.files.entities import FEATURE_SUFFIXES, Entities, read_all_entities
from snapstream.files.tables import TABLE_SUFFIXES
from trainer.graph.edges import read_edges

Folder = str | PathLike[str]


def find_features(folder: Folder) -> Path:
    features = find_file(folder, "features", FEATURE_SUFFIXES)
    if features is None:
        raise InputError(f"{folder} has no features; add features.npy, .npz, .csv, .tsv or .parquet.")
    return features


def read_folder(
    folder: Folder, id_column: str | None, features_column: str | None
) -> tuple[Entities, dict[str, Any]]:
    """The entities, and a matrix for each relation."""
    entities = read_all_entities(
        find_features(folder),
        id_column=id_column,
        features_column=features_column,
        attrs_path=find_file(folder, "attrs", TABLE_SUFFIXES),
    )
    edges = find_file(folder, "edges", TABLE_SUFFIXES)
    relations = read_edges(edges, entities.ids) if edges else {}
    for path in Path(folder, "relations").glob("[!.]*"):
        if path.suffix != ".npz":
            raise InputError(f"{path} is no .npz matrix; move it, or put its edges in edges.csv.")
        if path.stem in relations:
            raise InputError(f"The relation {path.stem!r} is in both {edges} and {path}; keep one.")
        relations[path.stem] = load_sparse(path)
    return entities, relations


def find_file(folder: Folder, stem: str, suffixes: Sequence[str]) -> Path | None:
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder; give the folder that holds the graph's features file.")
    named = sorted(path for path in Path(folder).iterdir() if path.name.lower().startswith(f"{stem}."))
    found = [path for path in named if path.name.lower().removeprefix(stem) in suffixes]
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}; keep one.")
    if named and not found:  # Passing over edges.txt would silently train without edges.
        raise InputError(f"{named[0]} is in no format that is read; save it as {', '.join(suffixes)}.")
    return found[0] if found else None
