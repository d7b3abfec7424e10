"""Known types of entities, for scoring or as a guide: an integer for each entity, -1 where unknown."""

import re
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapstream.errors import InputError
from snapstream.files.arrays import load_dense
from snapstream.files.ids import as_text, rows_described
from snapstream.files.tables import Table, fold, open_table
from trainer.graph.graph import Graph

_LABEL = ("label", "labels", "class", "type", "category", "community")
_UNKNOWN = ("", "-1", "-1.0")
# Among numbers these can only mean "missing"; among names, NA may be North America.
_UNKNOWN_AMONG_NUMBERS = ("na", "n/a", "nan", "null", "none")


def read_labels(path: str | PathLike[str], graph: Graph) -> np.ndarray:
    """From a .npy file, or a table of `id,label` that may cover a sample. Names are numbered in order."""
    path = Path(path)
    labels = _from_array(path, len(graph)) if path.suffix.lower() == ".npy" else _from_table(path, graph)
    known = labels >= 0
    if not known.any():
        raise InputError(f"{path} gives no entity a label; add some, or leave the file out.")
    if labels.max() >= len(graph):  # Codes such as 90210 would make every table by class that large.
        labels[known] = np.unique(labels[known], return_inverse=True)[1]
    return labels


def _from_array(path: Path, entities: int) -> np.ndarray:
    labels = np.asarray(load_dense(path))
    if labels.shape not in ((entities,), (entities, 1)):
        raise InputError(
            f"{path} has the shape {labels.shape}; give one label for each of {entities} entities."
        )
    labels = labels.ravel()
    if labels.dtype.kind == "U":
        return _numbered(pa.array(labels))
    if labels.dtype.kind == "f":
        labels = np.nan_to_num(labels, nan=-1)
    if labels.dtype.kind not in "biuf" or (labels < -1).any() or (labels % 1).any():
        raise InputError(f"{path} holds other values than classes; give integers, with -1 for unknown.")
    return labels.astype(np.int64)


def _from_table(path: Path, graph: Graph) -> np.ndarray:
    table = open_table(path, lambda first_row: not {"id", *_LABEL}.isdisjoint(map(fold, first_row)))
    key, column = _find_columns(table)
    cells = table.read([column] if key is None else [key, column])
    names = as_text(table, column, cells[-1]).combine_chunks()
    if (row := pc.index(pc.match_substring(names, "\n"), True).as_py()) >= 0:
        raise table.error("the label runs over several lines; close its quotation mark", row)
    labels = np.full(len(graph), -1, dtype=np.int64)
    labels[rows_described(graph.ids, table, key, cells)] = _numbered(names)
    return labels


def _find_columns(table: Table) -> tuple[int | None, int]:
    key, label = table.find("id"), table.find(*_LABEL)
    others = [place for place in table.columns if place not in (key, label)]
    if label is None and others:
        label = others.pop()
        if key is not None and others:
            label = None
    if key is None and len(others) <= 1:
        key = others.pop() if others else table.index
    elif key is None:
        label = None
    if label is None:
        raise table.error(f"the columns are {table.listing()}; name two of them id and label")
    return key, label


def _numbered(names: pa.Array) -> np.ndarray:
    encoded = names.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    classes = sorted(name for name in distinct if name not in _UNKNOWN)
    numbers = [name for name in classes if name.lower() not in _UNKNOWN_AMONG_NUMBERS]
    if all(re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0+)?", name) for name in numbers):
        codes = {name: int(name.partition(".")[0]) for name in numbers}
    else:
        codes = {name: code for code, name in enumerate(classes)}
    return np.array([codes.get(name, -1) for name in distinct], dtype=np.int64)[encoded.indices.to_numpy()]
