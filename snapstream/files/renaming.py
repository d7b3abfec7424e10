"""The ids under which a file's rows, and the ends of its edges, are sent."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from snapstream.errors import InputError
from snapstream.files.edges import Triple
from snapstream.files.ids import Ids, check_lengths
from snapstream.files.tables import CHUNK_ROWS, reading


def source_name(path: Path) -> str:
    return path.name.partition(".")[0]


@dataclass(frozen=True)
class Renaming:
    """Row 5 is sent as SOURCE/PREFIX5."""

    source: str | None = None
    prefix: str = ""

    @classmethod
    def for_numbered_rows(cls, path: Path, source: str | None, named_file: bool) -> "Renaming":
        """Keeps two files' row numbers apart, while the same file sent again changes nothing."""
        stem = source_name(path)
        if named_file and stem == source:
            return cls(source)
        with reading(path), path.open("rb") as file:
            return cls(source, f"{stem}-{hashlib.file_digest(file, 'sha256').hexdigest()[:10]}-")

    def ids(self, ids: Ids) -> Ids:
        renamed = self._renamed(ids.text)
        check_lengths(renamed, "id", _too_long)
        return Ids(renamed)

    def edges(self, triples: Iterable[Triple], own_ids: Ids | None) -> Iterator[Triple]:
        """An end that is a row of the file follows it. See `_others` for the rest."""
        remaining = iter(triples)
        # Each look-up indexes all the ids, so it must serve as many edges.
        while chunk := list(islice(remaining, max(CHUNK_ROWS, len(own_ids or ())))):
            sources, relations, targets = zip(*chunk, strict=True)
            text = pa.array(sources + targets, pa.string())
            ends = self._others(text, alone=own_ids is None)
            if own_ids is not None:
                rows = own_ids.rows_in_any_form(text)
                own = self._renamed(own_ids.text.take(pa.array(rows, mask=rows < 0)))
                ends = pc.coalesce(own, ends)
            check_lengths(ends, "id of an edge's end", _too_long)
            names = ends.to_pylist()
            yield from zip(names[: len(chunk)], relations, names[len(chunk) :], strict=True)

    def is_applied_in(self, triples: Iterable[Triple], own_ids: Ids) -> bool:
        """Whether these edges already call the file's rows by their new ids."""
        if self.source or not self.prefix:  # Under a source, a slash tells a whole id.
            return False
        new = set(self.ids(own_ids)).difference(own_ids)
        return any(source in new or target in new for source, _, target in triples)

    def _others(self, text: pa.Array, alone: bool) -> pa.Array:
        """An id with a slash is whole. Any other is of this source, and takes the prefix if no file did."""
        renamed = (self if alone else Renaming(self.source))._renamed(text)
        return pc.if_else(pc.match_substring(text, "/"), text, renamed) if self.source else renamed

    def _renamed(self, text: pa.Array) -> pa.Array:
        start = f"{self.source}/{self.prefix}" if self.source else self.prefix
        return pc.binary_join_element_wise(start, text, "") if start else text


def _too_long(message: str, row: int) -> InputError:
    return InputError(f"With the source and prefix before it, {message}.")
