"""Clustering, entity ids and verdicts, as pure functions."""

from contextlib import suppress
from itertools import combinations, count, pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapstream.resolver import sparse_rows
from snapstream.resolver.contradictions import ContradictionError, VerdictGraph
from snapstream.resolver.entity_ids import stable_ids
from snapstream.resolver.record import ScoredPair, SourceRecord, Verdict
from tests.resolver.clustering import cluster

IDS = list("abcdefghi")
two_ids = st.sampled_from(list(combinations(IDS, 2)))
quick = settings(max_examples=150, deadline=None, derandomize=True)


@st.composite
def problems(draw):
    """Sources x and y are distinct. Some records of z are exact copies."""
    sources = draw(st.lists(st.sampled_from("xyzz"), min_size=len(IDS), max_size=len(IDS)))
    records = [
        SourceRecord(id, source, source != "z", {"name": draw(st.sampled_from([id, id, "copy"]))})
        for id, source in zip(IDS, sources, strict=True)
    ]
    scores = draw(st.dictionaries(two_ids, st.sampled_from([-5, -1, 0.5, 2, 9, 40]), min_size=4, max_size=30))
    verdicts = VerdictGraph()
    for (a, b), same in draw(st.lists(st.tuples(two_ids, st.booleans()), max_size=6)):
        with suppress(ContradictionError):
            verdicts.add(Verdict(a, b, same))
    return records, [ScoredPair(a, b, score) for (a, b), score in scores.items()], list(verdicts)


def entity_of(clusters):
    return {id: number for number, members in enumerate(clusters) for id in members}


def plain(ids):
    return [SourceRecord(id) for id in ids]


def clique(ids):
    return [ScoredPair(a, b, 5) for a, b in combinations(ids, 2)]


@quick
@given(problems())
def test_every_record_is_in_one_entity_and_every_verdict_holds(problem):
    clusters = cluster(*problem)
    assert sorted(id for members in clusters for id in members) == IDS
    entity = entity_of(clusters)
    assert all((entity[verdict.a] == entity[verdict.b]) == verdict.same for verdict in problem[2])


@quick
@given(problems())
def test_only_verdicts_join_two_records_of_a_distinct_source(problem):
    records, _, verdicts = problem
    entity, vouched = entity_of(cluster(*problem)), entity_of(cluster(plain(IDS), [], verdicts))
    for a, b in combinations(records, 2):
        if a.distinct and a.source == b.source and entity[a.id] == entity[b.id]:
            assert vouched[a.id] == vouched[b.id]


@quick
@given(problems(), st.randoms(use_true_random=False))
def test_order_makes_no_difference(problem, random):
    assert cluster(*(random.sample(part, len(part)) for part in problem)) == cluster(*problem)


@quick
@given(problems(), st.sampled_from([0.3, 0.5, 0.9]))
def test_an_entity_is_held_together_by_likely_pairs_and_verdicts(problem, threshold):
    _, pairs, verdicts = problem
    links = [Verdict(pair.a, pair.b, True) for pair in pairs if pair.probability > threshold]
    reach = entity_of(cluster(plain(IDS), [], links + [verdict for verdict in verdicts if verdict.same]))
    assert all(len({reach[id] for id in members}) == 1 for members in cluster(*problem, threshold))


@quick
@given(problems(), st.lists(st.integers(0, 2), min_size=len(IDS), max_size=len(IDS)))
def test_pairs_are_ranked_alike_however_many_records_are_taken_at_once(problem, kinds):
    a, b = np.array([[IDS.index(pair.a), IDS.index(pair.b)] for pair in problem[1]]).T
    scores, kinds = np.array([pair.log_odds for pair in problem[1]], np.float32), np.array(kinds)
    ends, others, both = np.append(a, b), np.append(b, a), np.tile(scores, 2)
    rivals = (ends[:, None] == ends) & (kinds[others][:, None] == kinds[others])
    ahead = (both > both[:, None]) | ((both == both[:, None]) & np.tri(len(ends), k=-1, dtype=bool))
    with patch.object(sparse_rows, "_RANKED_AT_ONCE", 4):
        ranks = sparse_rows.ranks_at_ends(a, b, scores, kinds)
    assert ranks.ravel().tolist() == (rivals & ahead).sum(axis=1).tolist()


def test_a_chain_of_look_alikes_is_not_one_entity():
    ids = [f"{number:03}" for number in range(100)]
    assert max(map(len, cluster(plain(ids), [ScoredPair(a, b, 9) for a, b in pairwise(ids)]))) == 2


def test_a_verdict_joins_whole_entities():
    assert cluster(plain("abcdef"), clique("abc") + clique("def"), [Verdict("a", "f", True)]) == [
        list("abcdef")
    ]


def test_a_verdict_moves_a_record_whose_entity_cannot_follow():
    verdicts = [Verdict("a", "f", True), Verdict("b", "f", False)]
    entity = entity_of(cluster(plain("abcdef"), clique("abc") + clique("def"), verdicts))
    assert entity["a"] == entity["f"] != entity["b"]
    assert entity["d"] == entity["e"]


def test_a_verdict_takes_a_partner_from_a_record_of_a_distinct_source():
    records = [SourceRecord(id, id[0], True) for id in ("x1", "x2", "y1", "y2")]
    pairs = [ScoredPair("x1", "y1", 5), ScoredPair("x2", "y2", 5)]
    assert cluster(records, pairs, [Verdict("x1", "y2", True)]) == [["x1", "y2"], ["x2"], ["y1"]]


def new_ids(clusters, old):
    """Records are older the earlier their letter."""
    numbers = count()
    entities = {id: entity for entity, members in old.items() for id in members}
    ids, labels = zip(*sorted(entity_of(clusters).items()), strict=True)
    found = stable_ids(
        np.array(labels),
        [entities.get(id) for id in ids],
        range(len(ids)),
        lambda oldest: [f"new{next(numbers)}" for _ in oldest],
    )
    return [found[ids.index(members[0])] for members in clusters]


@pytest.mark.parametrize(
    ("old", "clusters", "expected"),
    [
        ({"small": "a", "large": "bc"}, ["abc"], ["large"]),
        ({"young": "cd", "old": "ab"}, ["abcd"], ["old"]),
        ({"whole": "abc"}, ["a", "bc"], ["new0", "whole"]),
        ({"whole": "abcd"}, ["bc", "ad"], ["new0", "whole"]),
        ({"one": "a"}, ["abc", "d"], ["one", "new0"]),
    ],
)
def test_the_larger_and_then_the_older_keeps_its_id(old, clusters, expected):
    assert new_ids(clusters, old) == expected


@quick
@given(problems(), problems())
def test_ids_stay_unique_and_an_unchanged_entity_keeps_its_own(before, after):
    old, clusters = {f"old{k}": members for k, members in enumerate(cluster(*before))}, cluster(*after)
    ids = new_ids(clusters, old)
    assert len(set(ids)) == len(clusters)
    assert all(ids[clusters.index(members)] == id for id, members in old.items() if members in clusters)


def test_a_contradiction_is_refused_with_the_verdicts_that_it_contradicts():
    ab, bc, cd, other = (
        Verdict("a", "b", True),
        Verdict("b", "c", False),
        Verdict("c", "d", True),
        Verdict("a", "z", True),
    )
    graph = VerdictGraph([ab, bc, cd, other])
    with pytest.raises(ContradictionError, match="b and c are different") as refusal:
        graph.add(Verdict("a", "d", True))
    assert refusal.value.earlier == [ab, bc, cd]
    with pytest.raises(ContradictionError) as refusal:
        graph.add(Verdict("b", "z", False))
    assert refusal.value.earlier == [ab, other]
    assert set(graph) == {ab, bc, cd, other}


def test_a_verdict_can_be_changed_or_withdrawn():
    graph = VerdictGraph([Verdict("a", "b", True), Verdict("b", "c", True), Verdict("b", "a", False)])
    graph.withdraw("c", "b")
    graph.add(Verdict("a", "c", True))
    assert set(graph) == {Verdict("b", "a", False), Verdict("a", "c", True)}
