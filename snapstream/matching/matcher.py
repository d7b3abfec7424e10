"""The matcher: each arrival's best candidates by cosine, written to `matches`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from snapstream.kafka.writer import Writer
from snapstream.matching.arrival import Arrival, Deleted, Found, best_members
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
        arrival, communities = arrivals[places[0]], [arrivals[place].community or 0 for place in places]
        members, rows, scores = found[places[0]] if len(places) == 1 else _merged(found, places, top)
        candidates = [
            Candidate(each.id, score, unpack_attrs(each.attrs), each.origin, each.source)
            for each, score in zip(map(members.__getitem__, rows), scores, strict=True)
            if score >= min_score and (not deleted or _outlives(each, deleted))
        ]
        facts = arrival.source, arrival.model, arrival.routes, communities
        yield Matches(arrival.id, arrival.attrs, arrival.origin, candidates, *facts)


def _merged(found: list[Found], places: list[int], top: int) -> Found:
    """The best of several routes. A candidate can be in more than one of them."""
    scored = [(score, place, row) for place in places for row, score in zip(*found[place][1:], strict=True)]
    best: dict[str, Member] = {}
    scores = []
    for score, place, row in sorted(scored, key=itemgetter(0), reverse=True):
        if (member := found[place][0][row]).id not in best:
            best[member.id] = member
            scores.append(score)
            if len(best) == top:
                break
    return list(best.values()), list(range(len(best))), scores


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
