import numpy as np
import pytest
from scipy import sparse

from snapstream import Model
from snapstream.errors import InputError
from trainer import Graph, Lesson, train
from trainer.evaluation.scores import accuracy
from trainer.graph.generator import Relation, generate
from trainer.teachers import FixedEmbeddings

RANDOM = np.random.default_rng(0).standard_normal((60, 5))


class Says:
    def __init__(self, embeddings, communities=None):
        self._lesson = Lesson(embeddings, communities)

    def teach(self, graph, communities, seed):
        return self._lesson


@pytest.fixture(scope="module")
def planted():
    return generate(600, 4, {"buys": Relation(4000, 0.0)}, separation=6)


def test_the_same_seed_gives_the_same_file(planted):
    first, again, other = (train(planted[0], seed=seed).model for seed in (0, 0, 1))
    assert first.communities == 24
    assert first.to_bytes() == again.to_bytes() != other.to_bytes()


def test_the_storage_of_features_changes_nothing(planted):
    for features in (planted[0].features, np.floor(planted[0].features.clip(min=0))):
        teacher = FixedEmbeddings(planted[0].features)
        dense, stored = (
            train(Graph(form), 4, teacher=teacher) for form in (features, sparse.csr_array(features))
        )
        assert np.array_equal(dense.model.assign(features), stored.model.assign(features))


@pytest.mark.parametrize("teacher", ["auto", "embeddings"])
def test_unseen_entities_are_placed_from_features_alone(planted, teacher):
    graph, labels = planted
    chosen = FixedEmbeddings(np.eye(4)[labels[:400]] * 1e30) if teacher == "embeddings" else teacher
    fit = train(graph.subgraph(range(400)), 4, teacher=chosen)
    assert fit.fidelity > 0.97
    assert accuracy(labels[400:], fit.model.assign(graph.features[400:])) > 0.95


def test_unscaled_columns_count_alike(planted):
    graph, labels = planted
    features = graph.features * np.logspace(-6, 9, 32) + np.logspace(-5, 10, 32)
    model = train(Graph(features[:400]), 4, teacher=Says(np.eye(4)[labels[:400]])).model
    assert accuracy(labels[400:], model.assign(features[400:])) > 0.95


def test_narrow_features_keep_what_their_length_says():
    features = np.random.default_rng(0).uniform(0, 9, (600, 2))
    assert train(Graph(features), 25, teacher=FixedEmbeddings(features)).fidelity > 0.9


def test_a_guide_names_the_communities(planted):
    graph, labels = planted
    fit = train(graph, guide=np.where(np.arange(600) < 60, labels, -1))
    assert fit.model.communities == 4 and np.mean(fit.model.assign(graph.features) == labels) > 0.95


def test_a_heterophilous_relation_is_routed_away_from_home(planted):
    graph, _ = planted
    model = train(graph, 4).model
    edges, homes = graph.relations["buys"], model.assign(graph.features)
    for inverse, (near, far) in enumerate((edges.coords, edges.coords[::-1])):
        routes = model.lp_routes(graph.features, "buys", bool(inverse), 0.2)
        assert routes[near, homes[far]].mean() > 0.75 and routes[np.arange(600), homes].mean() < 0.05


def test_no_community_holds_over_five_times_the_mean():
    features = np.random.default_rng(0).standard_normal((1200, 8))
    crowded = np.where(np.arange(1200) < 1000, 0, np.arange(1200) % 30)
    fit = train(Graph(features), 30, teacher=Says(features, crowded))
    assert max(np.bincount(fit.communities).max(), fit.model.sizes.max()) <= 5 * 40
    assert np.array_equal(fit.model.sizes, np.bincount(fit.model.assign(features), minlength=30))


def test_only_identical_rows_make_a_larger_community():
    features = np.random.default_rng(0).poisson(0.3, (1200, 50))
    features[:500] = 0
    sizes = np.sort(train(Graph(features), 30).model.sizes)
    assert 500 <= sizes[-1] <= 520 and sizes[-2] <= 5 * 40


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("features", "communities"),
    [
        (RANDOM[:1], None),
        (RANDOM[:2, :1], 2),
        (RANDOM, 1),
        (RANDOM, 60),
        (np.zeros((60, 5)), 30),
        (np.ones((60, 5)), 30),
        (RANDOM * 5e37, 3),
        (RANDOM * 1e-42, 3),
        ((RANDOM > 1) * 1e-42, 3),
        (sparse.eye_array(60, 131_072), 3),
    ],
)
def test_odd_graphs_give_a_model_that_loads(features, communities):
    graph = Graph(features, {"none": sparse.coo_array((features.shape[0],) * 2)})
    fit = train(graph, communities, teacher=FixedEmbeddings(RANDOM[: len(graph)]))
    placed = Model.from_bytes(fit.model.to_bytes()).place(graph.features)
    assert np.isfinite(placed.embedding).all()
    assert (placed.target_kinds == -1).all() and not placed.target_counts.any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"communities": 0},
        {"communities": 61},
        {"communities": 2.5},
        {"seed": -1},
        {"teacher": Says(RANDOM[:59])},
        {"teacher": Says(RANDOM * np.nan)},
        {"teacher": Says(RANDOM, np.full(60, 8))},
        {"teacher": Says(RANDOM, np.full(60, -1))},
        {"teacher": Says(RANDOM, np.zeros(60))},
    ],
)
def test_a_mistake_is_refused(arguments):
    with pytest.raises(InputError):
        train(Graph(RANDOM), **arguments)
