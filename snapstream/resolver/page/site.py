"""What the screens and the API share: the answers to their questions."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Request

from snapstream.kafka.connection import Connection
from snapstream.resolver.page.index import PageIndex
from snapstream.resolver.page.overview import Overview, StoreCounts, ask_kafka, count_store
from snapstream.resolver.page.steering import Steering
from snapstream.resolver.service.lookup import Lookup
from snapstream.resolver.service.store import DELETED, ResolverStore
from snapstream.resolver.service.views import EntityView, RecordView, VerdictView, Why
from snapstream.wire.links import decode_links

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_LINKS, _ANSWERS = 6, 8
_TIME_SHARE = 0.1


@dataclass
class Hit:
    record: RecordView
    entity_size: int


@dataclass
class SearchResult:
    hits: list[Hit]
    unindexed: int
    """About how many changes are too new to be found by their text."""


@dataclass
class LinkView:
    relation: str
    inverse: bool
    id: str
    title: str | None
    score: float


@dataclass
class LinkedEntity(EntityView):
    links: list[LinkView]
    """Predicted for the records on this page."""


@dataclass
class Review:
    pairs: list[Why]
    """Those whose answers would teach most, best first."""
    left: int
    answers: list[VerdictView]
    """The latest verdicts, newest first."""
    answered: int
    overruled: int
    """How many verdicts went against the entities as they then stood."""
    moved: int
    """How many records changed entity when the weights were last learnt."""
    is_learning: bool
    """Whether the weights have yet to learn from the latest verdicts."""


class _Throttled(Generic[Value]):
    """An answer that is worked out again only so often that it takes a small share of the time."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self._work, self._lock, self._stale_at = work, threading.Lock(), 0.0

    def get(self) -> Value:
        with self._lock:
            if (began := time.monotonic()) > self._stale_at:
                self._value = self._work()
                self._stale_at = time.monotonic() + min(time.monotonic() - began, 3) / _TIME_SHARE
            return self._value


class Site:
    def __init__(self, connection: Connection, folder: Path) -> None:
        self.prefix, self._folder = connection.prefix, folder
        self.steering = Steering(connection, folder)
        self._index = PageIndex(folder)
        self._counts, self._system = _Throttled(self._count), _Throttled(partial(ask_kafka, connection))
        threading.Thread(target=self._follow, args=[connection], name="index", daemon=True).start()

    def _follow(self, connection: Connection) -> None:
        try:
            self._index.follow(connection)
        except Exception:
            log.exception("The page cannot keep its index up to date.")
            os._exit(1)

    @contextmanager
    def lookup(self) -> Iterator[Lookup]:
        with ResolverStore(self._folder, writable=False) as store, store.snapshot():
            yield Lookup(store)

    def _count(self) -> StoreCounts:
        with self.lookup() as lookup:
            return count_store(lookup.store)

    def overview(self) -> Overview:
        counts, system = self._counts.get(), self._system.get()
        with self.lookup() as lookup:
            last = lookup.last_round
            return Overview(counts, system, lookup.threshold, last.ended or None, last.records)

    def search(self, text: str, limit: int) -> SearchResult:
        with self.lookup() as lookup:
            store, rows = lookup.store, self._index.search(text, limit)
            by_row = {each.row: each for each in store.by_row(rows)}
            found = [
                *store.by_id({text, text.strip()}).values(),
                *store.where("entity = ? LIMIT ?", text.strip(), limit),
                *(by_row[row] for row in rows if row in by_row),
            ]
            records = list({each.row: each for each in found if each.state != DELETED}.values())[:limit]
            hits = [Hit(each, lookup.size(each.entity)) for each in lookup.views(records)]
            return SearchResult(hits, self._index.unindexed(store))

    def entity(self, name: str, offset: int, limit: int) -> LinkedEntity:
        with self.lookup() as lookup:
            entity = lookup.entity(name, offset, limit)
            predicted = map(decode_links, self._index.links([each.id for each in entity.records]))
            links = sorted(
                (link for each in predicted if each for link in each.links), key=lambda each: -each.score
            )
            targets = lookup.store.by_id({each.id for each in links})
            shown: dict[tuple[str, bool, str], LinkView] = {}
            for link in links:
                target = targets.get(link.id)
                if (
                    len(shown) < _LINKS
                    and target
                    and target.state != DELETED
                    and target.entity != entity.entity
                ):
                    (view,) = lookup.views([target])
                    key = link.relation, link.inverse, target.entity or link.id
                    shown.setdefault(
                        key, LinkView(link.relation, link.inverse, link.id, view.title, link.score)
                    )
            return LinkedEntity(**vars(entity), links=list(shown.values()))

    def review(self, offset: int, limit: int) -> Review:
        with self.lookup() as lookup:
            store, last = lookup.store, lookup.last_round
            pairs = [(a, b) for a, b in store.note("review", []) if lookup.is_open(a, b)]
            ((answered, overruled),) = store.query("SELECT count(*), total(overruled) FROM verdicts")
            return Review(
                [lookup.why(*each) for each in pairs[offset : offset + limit]],
                len(pairs),
                lookup.latest_verdicts(_ANSWERS),
                answered,
                int(overruled),
                last.moved,
                store.note("verdict change", 0) > last.change,
            )


async def _site(request: Request) -> Site:
    return request.app.state.site


TheSite = Annotated[Site, Depends(_site)]
