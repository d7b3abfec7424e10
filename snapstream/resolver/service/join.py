"""Joins the parts of each arrival's answer, which matchers write to `matches` one by one."""

import logging
import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile
from operator import attrgetter

import msgspec

from snapstream.wire.parsing import UNREADABLE
from snapstream.wire.records import GRAPH_ORIGIN, Offsets, Origin, Record

log = logging.getLogger(__name__)

SILENCE_SECONDS, LONGEST_WAIT_SECONDS = 3, 60
"""An arrival goes on without its missing parts once `matches` is silent so long, or at the latest."""
CANDIDATES = 5
"""Of all an arrival's routes, this many with the best cosine are scored. A round looks further."""
_EXPIRED_AT_ONCE = 4096


class PartCandidate(msgspec.Struct, gc=False):
    id: str
    score: float
    origin: Origin = GRAPH_ORIGIN


class Part(msgspec.Struct, gc=False):
    """A record of `matches` without its attrs, which are most of its bytes and which the store has."""

    id: str
    origin: Origin
    candidates: list[PartCandidate]
    model: str = ""
    routes: int = 0
    communities: list[int] = []
    deleted: bool = False


_decode_part = msgspec.json.Decoder(Part).decode


def decode_parts(records: Iterable[Record]) -> list[Part]:
    parts = []
    for record in records:
        try:
            parts.append(_decode_part(record.value or b""))
        except UNREADABLE:
            log.error("Skipping offset %d of the matches topic: it is no matcher's answer.", record.offset)
    return [each for each in parts if not each.deleted]


@dataclass(slots=True)
class JoinedArrival:
    origin: Origin
    since: float
    read_from: Offsets
    """Reading again from here brings all of it back."""
    candidates: dict[str, PartCandidate] = field(default_factory=dict)
    answered: dict[str, set[int]] = field(default_factory=dict)
    """The communities, under each model."""


class Join:
    def __init__(self) -> None:
        self._waiting: dict[str, JoinedArrival] = {}
        self._heard = time.monotonic()

    def __len__(self) -> int:
        return len(self._waiting)

    def oldest_offsets(self) -> Offsets | None:
        return next((each.read_from for each in self._waiting.values()), None)

    def expect(self, name: str, origin: Origin, read_from: Offsets) -> JoinedArrival | None:
        """None where a newer version is waiting."""
        arrival = self._waiting.get(name)
        if arrival is None or arrival.origin < origin:
            self._waiting.pop(name, None)
            arrival = self._waiting[name] = JoinedArrival(origin, time.monotonic(), read_from)
        return arrival if arrival.origin == origin else None

    def forget(self, name: str) -> None:
        self._waiting.pop(name, None)

    def add(self, parts: list[Part], read_from: Offsets, late: Container[str]) -> dict[str, JoinedArrival]:
        """Returns the arrivals that are now whole, or will wait no longer.

        The `late` ones have had an answer, so their other parts may have come and gone.
        """
        whole = set()
        for part in parts:
            if arrival := self.expect(part.id, part.origin, read_from):
                for each in part.candidates[:CANDIDATES]:
                    arrival.candidates[each.id] = each
                answered = arrival.answered.setdefault(part.model, set())
                answered.update(part.communities)
                if len(answered) >= part.routes or part.id in late:
                    whole.add(part.id)
        now = time.monotonic()
        if parts:
            self._heard = now
        patience = SILENCE_SECONDS if now - self._heard > SILENCE_SECONDS else LONGEST_WAIT_SECONDS
        expired = takewhile(lambda name: now - self._waiting[name].since > patience, self._waiting)
        whole.update(islice(expired, _EXPIRED_AT_ONCE + len(parts)))  # As fast as more can come.
        done = {name: self._waiting.pop(name) for name in sorted(whole)}
        for arrival in done.values():
            best = sorted(arrival.candidates.values(), key=attrgetter("score"), reverse=True)[:CANDIDATES]
            arrival.candidates = {each.id: each for each in best}
        return done
