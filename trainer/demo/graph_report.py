"""Reads the demo's topics back, proves the counts, and scores what happened."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.model import Model
from snapstream.operations.tail import tail_records
from snapstream.resolver.service.from_topics import read_resolved
from snapstream.wire.er import ErRecord, decode_er
from snapstream.wire.lp import unpack_lp
from snapstream.wire.matches import Candidate, Matches
from trainer.demo.pipeline import shown
from trainer.demo.scenario import Scenario
from trainer.evaluation.scores import accuracy, nmi

_SHOWN_PAIRS = 3


class Readback:
    def __init__(self, cluster: Cluster, scenario: Scenario, model: Model) -> None:
        self._scenario, self._model = scenario, model
        self._er: dict[str, list[ErRecord]] = defaultdict(list)
        for record in tail_records(cluster, "er"):
            if isinstance(message := decode_er(record, model.width), ErRecord):
                self._er[message.role].append(message)
        self._lp = [unpack_lp(record.value or b"") for record in tail_records(cluster, "lp")]
        self._resolved = read_resolved(cluster)
        self._refused = sum(1 for _ in tail_records(cluster, "dlq"))
        self._found: dict[str, list[Candidate]] = defaultdict(list)
        for record in tail_records(cluster, "matches"):
            result = msgspec.json.decode(record.value or b"", type=Matches)
            self._found[result.id] += result.candidates
        ids, features, attrs = scenario.arrivals
        homes = model.assign(attrs if features is None else features)
        self._homes = dict(zip(ids, homes.tolist(), strict=True))
        self._places = {member.id: member.community for member in self._er["member"]}
        self._routes: dict[str, set[int | None]] = defaultdict(set)
        for routed in self._er["home"] + self._er["probe"]:
            self._routes[routed.id].add(routed.community)

    def prove(self, hint: str = "") -> None:
        once_each = Counter(self._homes.items())
        promises = {
            "one home record in its model.assign community": Counter(
                (each.id, each.community) for each in self._er["home"]
            )
            == once_each,
            "one lp record": Counter((each.id, each.community) for each in self._lp) == once_each,
            "a result on matches": self._found.keys() == self._homes.keys(),
            "a row on resolved": self._resolved.keys() >= self._homes.keys(),
        }
        broken = [f"not every arrival has {promise}" for promise, kept in promises.items() if not kept]
        if self._places.keys() != set(self._scenario.known.ids):
            broken.append(
                f"{len(self._places):,} of {len(self._scenario.known):,} known entities are members"
            )
        if self._refused:
            broken.append(f"{self._refused:,} arrivals were refused")
        if broken:
            raise SnapstreamError(f"The counts disagree: {', and '.join(broken)}.{hint}")

    def lines(self) -> Iterator[str]:
        scenario, known = self._scenario, len(self._scenario.known)
        counts = {role: len(records) for role, records in self._er.items()}
        sizes = Counter(self._places.values())
        compared = np.mean([sum(map(sizes.__getitem__, routes)) for routes in self._routes.values()]) / known
        yield f"Model     {self._model.communities} communities from {known:,} known entities"
        yield f"In        {len(self._homes):,} arrivals, without edges"
        yield (
            f"Out       er: {counts['home']:,} home, {counts['probe']:,} probe, {counts['member']:,} member; "
            f"lp: {len(self._lp):,}; dlq: {self._refused}"
        )
        yield "Checked   each arrival has one home and one lp record, where model.assign puts it"
        yield f"Compared  each arrival with {compared:.1%} of the known entities, on average"
        entities = len({each.entity for each in self._resolved.values()})
        yield f"Resolved  {len(self._resolved):,} known entities and arrivals, to {entities:,} entities"
        if scenario.labels is not None and (scenario.labels >= 0).any():
            homes = np.array(list(self._homes.values()))
            scores = [100 * score(scenario.labels, homes) for score in (accuracy, nmi)]
            yield f"Quality   ACC {scores[0]:.1f}, NMI {scores[1]:.1f} on the arrivals"
        if scenario.matches is not None and len(scenario.matches):
            yield from self._duplicate_lines(scenario.matches)

    def _duplicate_lines(self, matches: np.ndarray) -> Iterator[str]:
        arrivals, known = self._scenario.arrivals, self._scenario.known
        pairs = [(arrivals.ids[arrival], known.ids[partner]) for arrival, partner in matches.tolist()]
        reached = np.mean([self._places[partner] in self._routes[arrival] for arrival, partner in pairs])
        yield f"Reached   {reached:.1%} of {len(pairs):,} true duplicates met their partner's community"
        found = []
        for row, (arrival, partner) in zip(matches[:, 0].tolist(), pairs, strict=True):
            among_known = [each for each in self._found[arrival] if each.id in self._places]
            if among_known and (best := max(among_known, key=lambda each: each.score)).id == partner:
                found.append((best.score, row, best))
        yield f"Matched   {len(found) / len(pairs):.1%} had that partner as their best known match"
        found.sort(key=lambda each: each[:2])
        # The lowest scores, since those are the pairs whose titles differ.
        for score, row, best in found[:_SHOWN_PAIRS]:
            title = arrivals.attrs[row].get("title") if arrivals.attrs else None
            yield f"\n  {score:.2f}  {shown(title or arrivals.ids[row])}"
            yield f"        {shown(best.attrs.get('title') or best.id)}"
