"""Relations from a table of edges."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from snapstream.files.ids import Ids, as_text, rows_of_known
from snapstream.files.tables import Table, fold, open_table
from trainer.graph.graph import edge_matrix
from trainer.graph.names import Names

UNNAMED_RELATION = "link"

_SOURCE = ("source", "src", "from", "head", "subject", "source_id")
_TARGET = ("target", "dst", "to", "tail", "object", "target_id")
_RELATION = ("relation", "rel", "predicate", "type", "relation_type", "edge_type")


def read_edges(path: Path, ids: Ids) -> dict[str, sparse.coo_array]:
    table = open_table(path, _is_header)
    relations = Names(table)
    parts = []
    # Each look-up indexes all the ids, so it must serve several times as many edges.
    for first_row, (sources, targets, *names) in _groups(table, _find_columns(table), 2 * len(ids)):
        kinds = relations.encode(names[0], first_row) if names else np.zeros(len(sources), np.int32)
        if "" in relations.codes:
            raise table.error("the relation is empty; name it", first_row + names[0].index("").as_py())
        ends = [rows_of_known(ids, table, text, first_row) for text in (sources, targets)]
        parts.append((*ends, kinds))
    if not parts:
        return {}
    sources, targets, kinds = map(np.concatenate, zip(*parts, strict=True))
    # numpy sorts 16-bit keys in linear time.
    order = np.argsort(kinds.astype(np.min_scalar_type(len(relations.codes))), kind="stable")
    by_relation = np.split(order, np.cumsum(np.bincount(kinds))[:-1])
    return {
        name: edge_matrix(sources[rows], targets[rows], len(ids))
        for name, rows in zip(relations.codes or [UNNAMED_RELATION], by_relation, strict=True)
    }


def _is_header(first_row: list[str]) -> bool:
    names = set(map(fold, first_row))
    return bool(names.intersection(_SOURCE) and names.intersection(_TARGET))


def _find_columns(table: Table) -> list[int]:
    """The source, the target and, where there is one, the relation."""
    if not table.has_header:
        if len(table.columns) in (2, 3):
            return [0, 1] if len(table.columns) == 2 else [0, 2, 1]
    else:
        source, target, relation = (table.find(*names) for names in (_SOURCE, _TARGET, _RELATION))
        if source is not None and target is not None:
            if relation is not None:
                return [source, target, relation]
            others = [place for place in table.columns if place not in (source, target, table.find("weight"))]
            if not others:
                return [source, target]
            raise table.error(
                f"one of the columns {table.listing(others)} may hold the relation; name it relation, or "
                "remove them"
            )
    raise table.error("these are not edges; give the columns source,relation,target or source,target")


def _groups(table: Table, columns: list[int], rows: int) -> Iterator[tuple[int, list[pa.ChunkedArray]]]:
    """The table's text in runs of at least that many rows, each with the number of its first."""
    waiting: list[list[pa.Array]] = []
    start = 0
    for first_row, cells in table.chunks(columns):
        if first_row - start >= rows:
            yield start, list(map(pa.chunked_array, zip(*waiting, strict=True)))
            start, waiting = first_row, []
        waiting.append([as_text(table, column, text) for column, text in zip(columns, cells, strict=True)])
    if waiting:
        yield start, list(map(pa.chunked_array, zip(*waiting, strict=True)))
