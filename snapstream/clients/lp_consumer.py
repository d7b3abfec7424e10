"""The link-prediction consumer."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from snapstream.clients.consumer import Consumer
from snapstream.errors import InputError
from snapstream.kafka.group_reader import Share
from snapstream.wire.features import VALUE
from snapstream.wire.links import Link
from snapstream.wire.lp import Target, unpack_lp
from snapstream.wire.parsing import UNREADABLE, unpack_attrs
from snapstream.wire.records import Origin, Record

if TYPE_CHECKING:
    from snapstream.linking.follower import GraphFollower
    from snapstream.linking.live_linker import Members

log = logging.getLogger(__name__)


@dataclass(slots=True)
class LpArrival:
    id: str
    community: int | None
    confidence: float | None
    model: str
    embedding: np.ndarray
    attrs: dict[str, Any]
    origin: Origin
    targets: list[Target]
    offset: int
    deleted: bool = False


class LpConsumer(Consumer[LpArrival]):
    """Yields each arrival with its embedding, and the communities where its link partners likely live.

    The first call of `links` or `members` reads the whole graph from the topics into memory, and later calls
    keep it current. Both find nothing for an arrival that has since been updated or deleted.
    """

    _topic = "lp"
    _is_current = False

    def links(
        self, arrival: LpArrival, relation: str | None = None, inverse: bool = False, top: int = 10
    ) -> list[Link]:
        """The arrival's likeliest links, best first: of one relation and direction, or of all."""
        question = relation, inverse, top
        if (question, arrival.id, arrival.origin) not in self._answers:
            # The others of its fetch are ranked with it, at a small part of the cost of one at a time.
            arrivals = [arrival, *(item for _, item in self._unread)]
            for each, links in self._rank(arrivals, *question):
                self._answers[question, each.id, each.origin] = links
        return list(self._answers[question, arrival.id, arrival.origin])

    def members(
        self, arrival: LpArrival, relation: str, inverse: bool = False, budget: float | None = None
    ) -> "Members":
        """The ids, features and attrs of all in the arrival's target communities, for your own ranker."""
        self._catch_up()
        if not self._is_live(arrival):
            return self._graph.linker.describe([])
        return self._graph.linker.members(
            self._graph.entities.number_of(arrival.id), relation, inverse, budget
        )

    @cached_property
    def _graph(self) -> "GraphFollower":
        from snapstream.linking.follower import GraphFollower

        return self._parts.enter_context(GraphFollower(self._cluster, keeps_attrs=True))

    @cached_property
    def _answers(self) -> dict[tuple[tuple[str | None, bool, int], str, Origin], list[Link]]:
        return {}

    def _rank(
        self, arrivals: list[LpArrival], relation: str | None, inverse: bool, top: int
    ) -> list[tuple[LpArrival, list[Link]]]:
        self._catch_up()
        graph = self._graph
        if relation is not None and relation not in graph.edges.relations:
            known = ", ".join(sorted(graph.edges.relations)[:8]) or "none"
            raise InputError(f"The graph has no relation {relation!r}; choose among its own ({known}).")
        live = list(dict.fromkeys(each.id for each in arrivals if self._is_live(each)))
        kinds = None if relation is None else [(relation, inverse)]
        found = dict(zip(live, graph.linker.links(graph.entities.numbers_of(live), top, kinds), strict=True))
        return [(each, found[each.id] if self._is_live(each) else []) for each in arrivals]

    def _catch_up(self) -> None:
        """Once for each fetch."""
        if not self._is_current:
            self._graph.catch_up_edges()
            arrivals = sorted((item.origin, item.id) for _, item in self._unread)
            self._graph.catch_up_entities({name: origin for origin, name in arrivals})
            self._is_current = True

    def _is_live(self, arrival: LpArrival) -> bool:
        entities = self._graph.entities
        return (
            entities.origin_of(arrival.id) == arrival.origin
            and entities.are_live([entities.number_of(arrival.id)])[0]
        )

    def _items(self, share: Share, records: list[Record]) -> list[LpArrival]:
        self._is_current = False
        self._answers.clear()
        arrivals = []
        for record in records:
            if record.offset < share.finished:
                continue
            try:
                lp = unpack_lp(record.value or b"")
            except UNREADABLE:
                log.error("Skipping offset %d of the lp topic: snapstream did not write it.", record.offset)
                continue
            if lp.deleted and not self._deletes:
                continue
            embedding, attrs = np.frombuffer(lp.embedding, VALUE), unpack_attrs(lp.attrs)
            arrivals.append(
                LpArrival(
                    lp.id,
                    lp.community,
                    lp.confidence,
                    lp.model,
                    embedding,
                    attrs,
                    lp.origin,
                    lp.targets,
                    record.offset,
                    lp.deleted,
                )
            )
        return arrivals
