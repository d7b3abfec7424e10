"""A table of edges."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from snapstream.files.ids import as_text, check_lengths
from snapstream.files.names import Names
from snapstream.files.tables import CHUNK_ROWS, Table, fold, open_table

Triple = tuple[str, str, str]
"""An edge's source, relation and target."""

_UNNAMED_RELATION = "link"

_SOURCE = ("source", "src", "from", "head", "subject", "source_id")
_TARGET = ("target", "dst", "to", "tail", "object", "target_id")
_RELATION = ("relation", "rel", "predicate", "type", "relation_type", "edge_type")


class EdgeTable:
    def __init__(self, path: Path) -> None:
        self.table = open_table(path, _is_header)
        self._columns = _find_columns(self.table)
        self._names = Names(self.table)

    @property
    def relations(self) -> list[str]:
        """Those read so far."""
        return list(self._names.codes) or [_UNNAMED_RELATION]

    def groups(self, rows: int = CHUNK_ROWS) -> Iterator[tuple[int, list[pa.ChunkedArray], np.ndarray]]:
        """Runs of that many rows or more: the first one's number, both ends, and places in `relations`."""
        for first_row, (sources, targets, *names) in _groups(self.table, self._columns, rows):
            for what, text in zip(("source", "target", "relation"), (sources, targets, *names), strict=False):
                check_lengths(text, what, self.table.error, first_row)
            kinds = self._names.encode(names[0], first_row) if names else np.zeros(len(sources), np.int32)
            yield first_row, [sources, targets], kinds


def read_triples(path: Path) -> Iterator[Triple]:
    """Each source, relation and target. A mistake may be found after earlier ones were handed out."""
    edges = EdgeTable(path)
    if not edges.table.has_header:  # With no known ids to look it up in, any header would pass for an edge.
        raise edges.table.error("the first row is no header that is known; add source,relation,target")
    for _, (sources, targets), kinds in edges.groups():
        relations = np.array(edges.relations, object)[kinds].tolist()
        yield from zip(sources.to_pylist(), relations, targets.to_pylist(), strict=True)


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
