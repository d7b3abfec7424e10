"""Known types of entities, for scoring or as a guide: an integer for each entity, -1 where unknown."""

from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa

from snapstream.errors import InputError
from snapstream.files.arrays import load_dense
from snapstream.files.ids import as_text, rows_described
from snapstream.files.names import Names
from snapstream.files.tables import Table, fold, open_table
from trainer.graph.graph import Graph

_LABEL = ("label", "labels", "class", "type", "category", "community")
# Among numbers these can only mean "missing"; among names, NA may be North America.
_UNKNOWN_AMONG_NUMBERS = ("na", "n/a", "nan", "null", "none")


def read_labels(path: str | PathLike[str], graph: Graph, changing: bool = False) -> np.ndarray:
    """From a .npy file, or a table of `id,label` that may cover a sample. Names are numbered in order.

    For a `changing` graph the file must give ids, and those that the graph lacks just now are passed over.
    """
    path = Path(path)
    is_array = path.suffix.lower() == ".npy" and not changing
    labels = _from_array(path, len(graph)) if is_array else _from_table(path, graph, changing)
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
        return np.where(labels == "", -1, np.unique(labels, return_inverse=True)[1] - ("" in labels))
    if labels.dtype.kind == "f":
        labels = np.nan_to_num(labels, nan=-1)
    if labels.dtype.kind not in "biuf" or (labels < -1).any() or (labels % 1).any():
        raise InputError(f"{path} holds other values than classes; give integers, with -1 for unknown.")
    return labels.astype(np.int64)


def _from_table(path: Path, graph: Graph, changing: bool) -> np.ndarray:
    table = open_table(path, lambda first_row: not {"id", *_LABEL}.isdisjoint(map(fold, first_row)))
    key, column = _find_columns(table)
    cells = table.read([column] if key is None else [key, column])
    if not changing:
        rows = rows_described(graph.ids, table, key, cells)
    elif key is None:
        raise table.error("the trainer's graph changes, so its guide needs an id column; add one")
    else:
        rows = graph.ids.rows_of(as_text(table, key, cells[0]))
    labels = np.full(len(graph), -1, dtype=np.int64)
    labels[rows[rows >= 0]] = _classes(table, pa.chunked_array(as_text(table, column, cells[-1])))[rows >= 0]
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


def _classes(table: Table, text: pa.ChunkedArray) -> np.ndarray:
    """Whole numbers stay as they are, and names are numbered in alphabetical order."""
    names = Names(table)
    codes = names.encode(text)
    classes = {name: number for name in names.codes if (number := _whole_number(name)) is not None}
    words = [name for name in names.codes if name and name not in classes]
    strays = [word for word in words if word.lower() not in _UNKNOWN_AMONG_NUMBERS]
    if 0 < len(strays) < len(classes):
        raise table.error(
            f"the label {strays[0]!r} stands among class numbers; give it one, or leave it empty",
            text.index(strays[0]).as_py(),
        )
    if strays:
        known = sorted(name for name in names.codes if name and classes.get(name) != -1)
        classes = {name: number for number, name in enumerate(known)}
    return np.array([classes.get(name, -1) for name in names.codes], dtype=np.int64)[codes]


def _whole_number(name: str) -> int | None:
    try:
        number = float(name)  # pandas writes 3.0 in a column that has gaps.
    except ValueError:
        return None
    return int(number) if number.is_integer() and -1 <= number < 2**53 else None


def class_count(labels: np.ndarray | None) -> int | None:
    return None if labels is None else len(np.unique(labels[labels >= 0]))
