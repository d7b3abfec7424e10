import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapstream.errors import InputError
from trainer.evaluation.holdout import hold_out
from trainer.evaluation.scores import accuracy, nmi
from trainer.graph.generator import Relation, generate


def test_a_class_is_paired_with_one_community_only():
    assert accuracy([0, 0, 0, 0, 1, -1], [5, 5, 6, 6, 7, 7]) == 3 / 5


def test_one_big_community_tells_nothing():
    assert (accuracy([0, 0, 0, 1], [0] * 4), nmi([0, 0, 0, 1], [0] * 4)) == (0.75, 0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), st.permutations(range(4)))
def test_the_communities_numbers_do_not_matter(pairs, renumbering):
    labels, communities = np.array(pairs).T
    for score in (accuracy, nmi):
        assert score(labels, np.take(renumbering, communities)) == pytest.approx(score(labels, communities))
        assert score(labels, np.take(renumbering, labels)) == pytest.approx(1)


@pytest.mark.parametrize("labels", [[-1, -1], [0]])
def test_unusable_labels_are_refused(labels):
    with pytest.raises(InputError):
        accuracy(labels, [0, 1])


def test_holding_out_parts_the_entities_and_drops_their_edges():
    graph, _ = generate(50, 2, {"r": Relation(400, 0.5)})
    known, known_rows, held_rows = hold_out(graph, seed=3)
    assert len(held_rows) == 10
    assert sorted([*known_rows, *held_rows]) == list(range(50))
    inside = graph.relations["r"].toarray()[np.ix_(known_rows, known_rows)]
    assert np.array_equal(known.relations["r"].toarray(), inside)
    assert np.array_equal(hold_out(graph, seed=3)[2], held_rows)
    assert not np.array_equal(hold_out(graph, seed=4)[2], held_rows)
    with pytest.raises(InputError, match="cannot be held out"):
        hold_out(graph.subgraph([0]), seed=0)
