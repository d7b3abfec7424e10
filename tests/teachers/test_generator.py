import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapstream.errors import InputError
from trainer.graph.generator import Relation, generate, skewed_relations


def link_table(edges, planted):
    table = np.zeros((planted.max() + 1,) * 2)
    np.add.at(table, (planted[edges.row], planted[edges.col]), 1)
    return table / table.sum()


@settings(max_examples=25)
@given(st.floats(0, 1), st.integers(2, 12), st.integers(0, 99))
def test_a_relation_has_the_homophily_asked_for(homophily, communities, seed):
    graph, planted = generate(2_003, communities, {"r": Relation(8_000, homophily)}, features=1, seed=seed)
    edges = graph.relations["r"]
    assert np.trace(link_table(edges, planted)) == pytest.approx(homophily, abs=0.03)
    assert 7_600 < edges.nnz <= 8_000
    assert not edges.diagonal().any()
    assert np.ptp(np.bincount(planted)) <= 1


def test_heterophilous_relations_have_distinct_patterns_and_noise_has_none():
    relations = {name: Relation(10_000, 0.0) for name in "abc"} | {"noise": Relation(10_000, None)}
    graph, planted = generate(1_000, 4, relations)
    partners = np.array([link_table(graph.relations[name], planted).argmax(axis=1) for name in "abc"])
    assert all(len({community, *theirs}) == 4 for community, theirs in enumerate(partners.T))
    np.testing.assert_allclose(link_table(graph.relations["noise"], planted), 1 / 16, atol=0.01)


def test_the_seed_alone_decides():
    relations = {"a": Relation(200, 0.5), "b": Relation(200, None)}
    first, planted = generate(100, 3, relations, seed=1)
    again, planted_again = generate(100, 3, dict(reversed(relations.items())), seed=1)
    np.testing.assert_array_equal(planted, planted_again)
    np.testing.assert_array_equal(first.features, again.features)
    assert all((first.relations[name] != again.relations[name]).nnz == 0 for name in relations)
    assert (generate(100, 3, relations, seed=2)[1] != planted).any()


def test_skewed_relations_add_up():
    sizes = [relation.edges for relation in skewed_relations(535, 16_000_000).values()]
    assert len(sizes) == 535
    assert sum(sizes) == pytest.approx(16_000_000, abs=535)
    assert sizes[0] > 500 * sizes[-1]


@pytest.mark.parametrize(
    "make", [lambda: Relation(-1, 0.5), lambda: Relation(9, 1.5), lambda: generate(3, 4, {})]
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
