import numpy as np
import pytest

from snapstream.errors import InputError
from trainer.evaluation.scores import accuracy
from trainer.graph.generator import Relation, generate
from trainer.graph.graph import Graph
from trainer.teachers.auto import AutoTeacher

GRAPH, PLANTED = generate(600, 4, {"r": Relation(2_400, 0.0)}, separation=4)
SHOWN = np.arange(600) % 10 == 0


@pytest.mark.parametrize("by_votes", [False, True])
def test_types_spread_from_a_tenth_and_known_ones_stay(monkeypatch, by_votes):
    if by_votes:
        monkeypatch.setattr("trainer.teachers.auto.teacher._MOST_FOR_BELIEFS", 0)
    guide = np.where(SHOWN, PLANTED, -1)
    guide[0] = (guide[0] + 1) % 4
    found = AutoTeacher(guide).teach(GRAPH, 4, 0).communities
    np.testing.assert_array_equal(found[SHOWN], guide[SHOWN])
    assert (found == PLANTED).mean() > 0.95


def test_the_guide_chooses_between_two_ways_to_group():
    strong, ignored = generate(600, 2, {}, separation=10, seed=1)
    weak, wanted = generate(600, 2, {}, separation=6, seed=2)
    graph = Graph(np.hstack([strong.features, weak.features]))
    assert accuracy(ignored, AutoTeacher().teach(graph, 2, 0).communities) > 0.95
    assert accuracy(wanted, AutoTeacher(np.where(SHOWN, wanted, -1)).teach(graph, 2, 0).communities) > 0.9


def test_extra_communities_divide_the_types_and_never_mix_them():
    guide = np.where(SHOWN, 100 * PLANTED + 7, -1)
    before = guide.copy()
    found = AutoTeacher(guide).teach(GRAPH, 12, 0).communities
    assert set(found) == set(range(12))
    assert all(len(set(guide[SHOWN & (found == community)])) <= 1 for community in range(12))
    assert sum(np.bincount(PLANTED[found == community]).max() for community in range(12)) > 0.95 * 600
    np.testing.assert_array_equal(guide, before)


def test_a_spare_community_goes_to_a_type_that_the_guide_lacks():
    guide = np.where(SHOWN & (PLANTED != 2), PLANTED, -1)
    assert accuracy(PLANTED, AutoTeacher(guide).teach(GRAPH, 4, 0).communities) > 0.95


def test_a_spare_community_does_not_halve_a_type():
    found = AutoTeacher(np.where(SHOWN, PLANTED, -1)).teach(GRAPH, 5, 0).communities
    assert set(found) == set(range(5))
    assert accuracy(PLANTED, found) > 0.95


@pytest.mark.parametrize(
    ("guide", "communities", "message"),
    [
        (PLANTED[:-1], 4, "599 entries for 600 entities"),
        (PLANTED, 3, "4 types, which do not fit in 3"),
        (PLANTED / 2, 4, "list of integers"),
        (PLANTED - 2, 4, "list of integers"),
        (PLANTED[:, None], 4, "list of integers"),
        (np.full(600, -1), 4, "two types or more"),
    ],
)
def test_an_unusable_guide_is_refused(guide, communities, message):
    with pytest.raises(InputError, match=message):
        AutoTeacher(guide).teach(GRAPH, communities, 0)
