"""The matcher: each arrival's best candidates by cosine, written to `matches`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from snapstream.kafka.writer import Writer
from snapstream.matching.arrival import Arrival, Deleted, Match, best_matches
from snapstream.wire.matches import Candidate, Matches, encode_matches
from snapstream.wire.records import Origin, Outgoing

_WRITE_BYTES = 1 << 20


def match(news: Sequence[Arrival | Deleted], top: int, min_score: float) -> Iterator[Matches]:
    """One result for each delete, then one for each entity that arrived, from all its routes here.

    They are made one at a time, since each holds a copy of its candidates' attrs.
    """
    deleted: dict[str, Origin] = {}
    for each in news:
        if isinstance(each, Deleted):
            deleted[each.id] = max(each.origin, deleted.get(each.id, each.origin))
    yield from (Matches(name, {}, origin, [], deleted=True) for name, origin in deleted.items())

    arrivals = [each for each in news if isinstance(each, Arrival) and _outlives(each, deleted)]
    routes: dict[tuple[Origin, str, str], list[tuple[Arrival, list[Match]]]] = defaultdict(list)
    for arrival, found in zip(arrivals, best_matches(arrivals, top, min_score), strict=True):
        routes[arrival.origin, arrival.id, arrival.model].append((arrival, found))
    for key in sorted(routes):
        arrival, found = routes[key][0]
        if len(routes[key]) > 1:
            merged = {each.id: each for _, some in routes[key] for each in some}
            found = sorted(merged.values(), key=lambda each: -each.score)[:top]
        candidates = [
            Candidate(each.id, each.score, each.attrs, each.origin, each.source)
            for each in found
            if _outlives(each, deleted)
        ]
        communities = [each.community or 0 for each, _ in routes[key]]
        facts = arrival.source, arrival.model, arrival.routes, communities
        yield Matches(arrival.id, arrival.attrs, arrival.origin, candidates, *facts)


def _outlives(entity: Arrival | Match, deleted: dict[str, Origin]) -> bool:
    return entity.id not in deleted or entity.origin > deleted[entity.id]


def write_matches(results: Iterable[Matches], writer: Writer, topic: str) -> int:
    """Returns their count, once all are acknowledged."""
    keys, values, size, count = [], [], 0, 0
    for result in results:
        count += 1
        keys.append(result.id.encode())
        values.append(encode_matches(result))
        size += len(values[-1])
        if size > _WRITE_BYTES:
            writer.write(Outgoing(topic, keys, values))
            keys, values, size = [], [], 0
    writer.write(Outgoing(topic, keys, values))
    writer.flush()
    return count
