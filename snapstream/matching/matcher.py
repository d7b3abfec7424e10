"""The matcher: each arrival's best candidates by cosine, written to `matches`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from operator import itemgetter

from snapstream.kafka.writer import Writer
from snapstream.matching.arrival import Arrival, Deleted, best_members
from snapstream.matching.index import Member
from snapstream.wire.matches import Candidate, Matches, encode_matches
from snapstream.wire.parsing import unpack_attrs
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
    found = best_members(arrivals, top)
    routes: dict[tuple[Origin, str, str], list[int]] = defaultdict(list)
    for place, arrival in enumerate(arrivals):
        routes[arrival.origin, arrival.id, arrival.model].append(place)
    for key in sorted(routes):
        places = routes[key]
        arrival, best = arrivals[places[0]], found[places[0]]
        communities = [arrival.community or 0]
        if len(places) > 1:
            communities = [arrivals[place].community or 0 for place in places]
            merged = {pair[0].id: pair for place in places for pair in found[place] if pair[1] > -inf}
            best = sorted(merged.values(), key=itemgetter(1), reverse=True)[:top]
        candidates = [
            Candidate(each.id, score, unpack_attrs(each.attrs), each.origin, each.source)
            for each, score in best
            if score and score >= min_score and (not deleted or _outlives(each, deleted))
        ]
        facts = arrival.source, arrival.model, arrival.routes, communities
        yield Matches(arrival.id, arrival.attrs, arrival.origin, candidates, *facts)


def _outlives(entity: Arrival | Member, deleted: dict[str, Origin]) -> bool:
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
