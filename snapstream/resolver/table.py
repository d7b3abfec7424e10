"""Records as columns of normalised values, each different value held once."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from snapstream.model.fields import Cells, cells_of
from snapstream.model.text import hash_trigrams, normalise
from snapstream.resolver.record import SourceRecord

WIDTH = 1 << 20
LONGEST_TEXT = 600
_MISSING = {"", "null", "none", "na", "n a", "nan", "nil", "unknown", "undefined", "missing", "not available"}
_DIGITS = re.compile(r"0*([0-9]+)")
_NUMBER = re.compile(r"\s*[$€£]?([-+]?[0-9]{1,15}(?:\.[0-9]+)?)\s*")


@dataclass(frozen=True)
class Column:
    rows: np.ndarray  # The records that fill it in, in order.
    values: np.ndarray  # Their places in the table's values.

    def of(self, count: int) -> np.ndarray:
        """Each record's value, or -1."""
        values = np.full(count, -1, np.int32)
        values[self.rows] = self.values
        return values


class ValueTable:
    """`aliases` gives, for a source, the names by which other sources know its fields."""

    def __init__(
        self,
        records: Sequence[SourceRecord],
        ignore: Iterable[str] = (),
        aliases: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        self.count = len(records)
        cells = cells_of([record.fields for record in records], ignore)
        if aliases:
            cells = _renamed(cells, [record.source for record in records], aliases)
        raw = sorted(set(cells.texts))
        numbers = [float(found[1]) if (found := _NUMBER.fullmatch(text)) else None for text in raw]
        # Normalising drops signs and decimal points, so numbers are kept apart from their digits.
        keys = list(zip(normalise(raw), numbers, strict=True))
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        self.texts = [text for text, _ in places]
        self.numbers = np.array([number for _, number in places], float)
        place_of = {
            text: -1 if key[0] in _MISSING or text == r"\N" else places[key]
            for text, key in zip(raw, keys, strict=True)
        }
        values = np.fromiter(map(place_of.__getitem__, cells.texts), np.int32, len(cells.texts))
        kept = np.flatnonzero(values >= 0)
        kept = kept[np.argsort(cells.fields[kept], kind="stable")]
        parts = np.split(kept, np.cumsum(np.bincount(cells.fields[kept], minlength=len(cells.names))))
        self.columns = {
            name: Column(cells.rows[part], values[part])
            for name, part in sorted(zip(cells.names, parts, strict=False), key=lambda item: item[0])
            if len(part)
        }

    @cached_property
    def starts(self) -> np.ndarray:
        """As much of each value as is compared."""
        return np.array([text[:LONGEST_TEXT] for text in self.texts], object)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.fromiter(map(len, self.starts), np.int32, len(self.starts))

    @cached_property
    def hashes(self) -> np.ndarray:
        return np.fromiter(map(text_hash, self.texts), np.int64, len(self.texts))

    @cached_property
    def trigrams(self) -> sparse.csr_array:
        return hash_trigrams(self.starts.tolist(), WIDTH)

    @cached_property
    def words(self) -> sparse.csr_array:
        return _hashed(list(map(str.split, self.starts)))

    @cached_property
    def digit_runs(self) -> sparse.csr_array:
        return _hashed(self._digit_runs)

    @cached_property
    def number_sequences(self) -> np.ndarray:
        """Values x 2: how many numbers each has, and a hash of them in their order."""
        sequences = [(len(runs), text_hash(" ".join(runs)) if runs else 0) for runs in self._digit_runs]
        return np.array(sequences, np.int64).reshape(-1, 2)

    @cached_property
    def _digit_runs(self) -> list[list[str]]:
        return list(map(_DIGITS.findall, self.starts))


def text_hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _hashed(tokens: list[list[str]]) -> sparse.csr_array:
    starts = np.cumsum([0, *map(len, tokens)]).astype(np.int32)
    hashes = np.fromiter(map(zlib.crc32, map(str.encode, chain.from_iterable(tokens))), np.int64, starts[-1])
    matrix = sparse.csr_array(
        (np.ones(len(hashes), np.float32), (hashes % WIDTH).astype(np.int32), starts), (len(tokens), WIDTH)
    )
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def _renamed(cells: Cells, sources: list[str], aliases: Mapping[str, Mapping[str, str]]) -> Cells:
    places = {name: place for place, name in enumerate(cells.names)}
    fields = cells.fields.copy()
    for source, names in aliases.items():
        own = np.array([each == source for each in sources], bool)[cells.rows]
        for name, alias in names.items():
            if name in cells.names:
                fields[own & (cells.fields == places[name])] = places.setdefault(alias, len(places))
    return cells._replace(names=list(places), fields=fields)
