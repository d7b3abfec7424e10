import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from snapstream.errors import InputError
from trainer.evaluation.scores import accuracy
from trainer.graph.folder import load_labels
from trainer.graph.generator import Relation, generate, skewed_relations
from trainer.graph.graph import Graph
from trainer.teachers.auto import AutoTeacher
from trainer.teachers.auto.partitions import consensus, merge_and_split
from trainer.teachers.auto.ridge import fit_ridge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def taught(graph, planted, seed=0):
    lesson = AutoTeacher().teach(graph, planted.max() + 1, seed)
    return accuracy(planted, lesson.communities), lesson.relation_weights


def by_features(graph, planted):
    return accuracy(planted, KMeans(planted.max() + 1, n_init=3, random_state=0).fit_predict(graph.features))


@pytest.mark.parametrize("seed", [0, 1])
def test_distinct_heterophilous_relations_are_learned_and_noise_is_ignored(seed):
    relations = {name: Relation(1_000, homophily=0.0) for name in "abc"} | {"noise": Relation(8_000, None)}
    noisy, planted = generate(1_000, 5, relations, separation=2.3, seed=seed)
    assert 0.5 < by_features(noisy, planted) < 0.66
    clean_score, _ = taught(noisy.with_relations("abc"), planted, seed)
    noisy_score, weights = taught(noisy, planted, seed)
    assert clean_score >= 0.9
    assert noisy_score > clean_score - 0.01
    assert weights["noise"] < 0.05 < min(weights[name] for name in "abc")
    assert sum(weights.values()) == pytest.approx(1)


def test_noise_alone_does_no_harm():
    graph, planted = generate(1_500, 5, {"noise": Relation(4_000, None)})
    assert taught(graph, planted)[0] > by_features(graph, planted) - 0.02


def test_isolated_entities_do_not_become_a_community():
    graph, planted = generate(2_000, 5, {"sparse": Relation(2_000, 0.8)}, separation=2.3)
    assert taught(graph, planted)[0] > by_features(graph, planted) + 0.15


def test_many_communities_are_taught_by_votes():
    graph, planted = generate(13_000, 130, skewed_relations(30, 100_000), separation=5)
    score, weights = taught(graph, planted)
    assert score > 0.95 > 0.85 > by_features(graph, planted)
    assert weights["r09"] < weights["r08"] / 10  # Of like size, but one is noise.


def test_a_few_numeric_columns_keep_their_length():
    features, planted = make_blobs(500, centers=[[10 * step, 10 * step] for step in range(5)], random_state=0)
    assert taught(Graph(features), planted)[0] > 0.99


def test_dense_and_sparse_storage_give_the_same_communities():
    graph, _ = generate(200, 4, {"r": Relation(500, 0.1)})
    counts = np.floor(graph.features.clip(0))
    dense, packed = (
        AutoTeacher().teach(Graph(rows, graph.relations), 4, 0) for rows in (counts, sparse.csr_array(counts))
    )
    np.testing.assert_array_equal(dense.communities, packed.communities)


@settings(max_examples=40)
@given(st.data())
def test_every_community_gets_a_member(data):
    entities, width = data.draw(st.integers(1, 30)), data.draw(st.integers(1, 40))
    communities, density = data.draw(st.integers(1, entities)), data.draw(st.sampled_from([0, 0.1, 1]))
    rng = np.random.default_rng(data.draw(st.integers(0, 9)))
    features = rng.integers(data.draw(st.integers(-1, 1)), 3, (entities, width))
    features *= rng.random(features.shape) < density
    graph = Graph(features, {"r": rng.random((entities, entities)) < data.draw(st.floats(0, 1))})
    lesson = AutoTeacher().teach(graph, communities, 0)
    assert set(lesson.communities) == set(range(communities))
    assert np.isfinite(lesson.embeddings).all()


@pytest.mark.parametrize("communities", [0, 4])
def test_an_impossible_number_of_communities_is_refused(communities):
    with pytest.raises(InputError, match="ask for 1 to 3"):
        AutoTeacher().teach(Graph(np.eye(3)), communities, 0)


@pytest.mark.parametrize(
    ("name", "floor"),
    [("acm", 0.925), ("yelp", 0.915), ("cora", 0.70), ("texas", 0.70), ("wisconsin", 0.685)],
)
def test_public_graphs(shared_data, name, floor):
    folder = shared_data / "graphs" / name
    graph = Graph.load(folder)
    assert taught(graph, load_labels(folder, graph))[0] >= floor


def test_a_consensus_pairs_communities_up_and_outvotes_a_stray_run():
    right, stray = np.eye(3)[[0, 0, 1, 1, 2, 2]], np.eye(3)[[0, 1, 1, 1, 2, 0]]
    agreed = consensus([stray, right, right[:, [2, 0, 1]]])
    assert accuracy(right.argmax(axis=1), agreed.argmax(axis=1)) == 1


def test_merging_and_splitting_mends_k_means_but_spares_a_small_community():
    points, planted = make_blobs([200, 200, 200, 10], centers=20 * np.eye(4), random_state=0)
    found = np.array([0, 0, 1, 3])[planted]
    found[np.flatnonzero(planted == 2)[::2]] = 2
    for _ in range(2):
        merge_and_split(found, points, 4)
        assert accuracy(planted, found) == 1


def test_a_ridge_knows_what_it_explains_on_new_rows():
    rng = np.random.default_rng(0)
    inputs, noise = rng.normal(size=(2_000, 50)), rng.normal(size=(2_000, 4))
    assert fit_ridge(inputs[:100], noise[:100]).explained < 0.03
    assert fit_ridge(inputs, inputs[:, :4] + noise).explained == pytest.approx(0.5, abs=0.05)
