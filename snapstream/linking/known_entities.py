"""What all partitions of `er` add up to: the newest version of every entity. No I/O."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from snapstream.errors import SnapstreamError
from snapstream.model import Model
from snapstream.model.rows import Rows
from snapstream.wire.er import PROBE_KEYS, Removal, decode_er
from snapstream.wire.features import Features, to_matrix, to_rows
from snapstream.wire.parsing import NO_ATTRS, unpack_attrs
from snapstream.wire.records import Origin, Record

log = logging.getLogger(__name__)

MAX_ENTITIES = 1 << 25
"""So that two entities and a relation fit in 63 bits."""
_NEVER_SEEN = (-1, 0, 0)
_FEATURISED_AT_ONCE = 8192


class _Copy(msgspec.Struct, gc=False):
    """An entity in one place. It has two while the trainer moves it."""

    partition: int
    community: int | None
    features: Features | None
    attrs: msgspec.Raw
    home: int = -1
    """By the present model, once that has been worked out. A record has its features by then."""


class KnownEntities:
    """An id gets its number when it is first named, by `er` or by an edge."""

    def __init__(self, keeps_attrs: bool) -> None:
        self._keeps_attrs = keeps_attrs
        self.ids: list[str] = []
        self.origins: list[Origin] = []
        self._numbers: dict[str, int] = {}
        self._copies: list[tuple[_Copy, ...]] = []
        self.additions = self.changes = 0
        """How many entities have come, and how many have been updated or deleted."""
        self.model: Model

    def use(self, model: Model) -> None:
        self.model = model
        for copies in self._copies:
            for copy in copies:
                copy.home = -1

    def number_of(self, name: str) -> int:
        number = self._numbers.get(name)
        if number is None:
            if len(self.ids) == MAX_ENTITIES:
                raise SnapstreamError(f"A linker holds {MAX_ENTITIES:,} ids at most, and the graph has more.")
            number = self._numbers[name] = len(self.ids)
            self.ids.append(name)
            self.origins.append(_NEVER_SEEN)
            self._copies.append(())
        return number

    def origin_of(self, name: str) -> Origin:
        number = self._numbers.get(name)
        return _NEVER_SEEN if number is None else self.origins[number]

    def numbers_of(self, names: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.number_of, names), np.int64, len(names))

    def are_live(self, numbers: Iterable[int]) -> np.ndarray:
        return np.fromiter(map(bool, map(self._copies.__getitem__, numbers)), bool)

    def attrs(self, numbers: Iterable[int]) -> list[dict[str, Any]]:
        return [unpack_attrs(self._copies[number][-1].attrs) for number in numbers]

    def read(self, partition: int, records: Iterable[Record]) -> None:
        width, takes_records = self.model.width, self.model.takes_records
        for record in records:
            if record.key in PROBE_KEYS:
                continue
            message = decode_er(record, width)
            if message is None:
                log.error("Skipping offset %d of the er topic: snapstream did not write it.", record.offset)
                continue
            number = self.number_of(message.id)
            if message.origin < self.origins[number]:
                continue
            before, place = self._copies[number], (partition, message.community)
            is_newer = message.origin > self.origins[number]
            copies = (
                ()
                if is_newer
                else tuple(each for each in before if (each.partition, each.community) != place)
            )
            if (
                not isinstance(message, Removal)
                and message.role != "delete"
                and (takes_records or message.features)
            ):
                attrs = message.attrs.copy() if takes_records or self._keeps_attrs else NO_ATTRS
                copies += (_Copy(*place, message.features, attrs),)
            self.origins[number], self._copies[number] = message.origin, copies
            self.additions += not before and bool(copies)
            self.changes += bool(before)

    def features(self, numbers: Iterable[int]) -> tuple[Rows, np.ndarray]:
        """The rows and the homes of live entities."""
        model, copies = self.model, [self._copies[number][-1] for number in numbers]
        new = [copy for copy in copies if copy.home < 0]
        for start in range(0, len(new), _FEATURISED_AT_ONCE):
            self._place(new[start : start + _FEATURISED_AT_ONCE])
        vectors: Any = [copy.features for copy in copies]
        return to_matrix(vectors, model.width), np.array([copy.home for copy in copies], np.int32)

    def _place(self, copies: list[_Copy]) -> None:
        model = self.model
        vectors: Any
        rows: Rows
        if model.takes_records:
            rows = model.featurise([unpack_attrs(copy.attrs) for copy in copies])
            vectors = to_rows(rows)
            for copy, features in zip(copies, vectors, strict=True):
                copy.features = features
        else:
            vectors = [copy.features for copy in copies]
            rows = to_matrix(vectors, model.width)
        for copy, home in zip(copies, model.assign(rows).tolist(), strict=True):
            copy.home = home
