"""What every built-in teacher promises."""

import copy

import numpy as np
import pytest
from scipy import sparse

from trainer.evaluation.scores import accuracy
from trainer.graph.generator import Relation, generate
from trainer.graph.graph import Graph
from trainer.teachers import choose_teacher

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ENTITIES = 150
GRAPH, PLANTED = generate(
    ENTITIES, 3, {"cites": Relation(600, 0.9), "likes": Relation(400, 0.8)}, features=24, separation=7
)
FEATURES, RELATIONS = GRAPH.features, GRAPH.relations


@pytest.fixture(params=["auto", "snapkg"])
def teacher(request):
    return choose_teacher(request.param)


def check(lesson, graph, communities):
    assert lesson.embeddings.ndim == 2 and len(lesson.embeddings) == len(graph)
    assert np.isfinite(lesson.embeddings).all()
    assert lesson.communities.shape == (len(graph),)
    assert set(lesson.communities.tolist()) <= set(range(communities))
    assert set(lesson.relation_weights) <= set(graph.relations)
    assert all(0 <= weight <= 1.0001 for weight in lesson.relation_weights.values())


def test_the_same_seed_gives_the_same_lesson_in_any_relation_order(teacher):
    first = teacher.teach(GRAPH, 3, seed=7)
    again = teacher.teach(Graph(FEATURES, dict(reversed(RELATIONS.items()))), 3, seed=7)
    np.testing.assert_array_equal(first.communities, again.communities)
    np.testing.assert_array_equal(first.embeddings, again.embeddings)
    assert first.relation_weights == again.relation_weights


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_nothing_is_changed(teacher, store):
    graph = Graph(store(np.floor(FEATURES.clip(0))), RELATIONS)
    before, random_state = copy.deepcopy(graph), np.random.get_state()
    teacher.teach(graph, 3, seed=0)
    assert (graph.features != before.features).sum() == 0
    for name, edges in before.relations.items():
        np.testing.assert_array_equal(graph.relations[name].coords, edges.coords)
        np.testing.assert_array_equal(graph.relations[name].data, edges.data)
    np.testing.assert_equal(np.random.get_state(), random_state)


def with_isolated_entities():
    linked = np.arange(ENTITIES) % 3 > 0
    return Graph(FEATURES, {name: edges * linked * linked[:, None] for name, edges in RELATIONS.items()})


def with_a_hub():
    edges = RELATIONS["cites"].toarray()
    edges[0] = edges[:, 0] = 1
    return Graph(FEATURES, {"cites": edges})


def with_hundreds_of_relations():
    relations = {f"r{index}": Relation(8, 0.9) for index in range(200)}
    return generate(ENTITIES, 3, relations, features=24, separation=7)[0]


SOLVABLE = {
    "signed embeddings": lambda: GRAPH,
    "counts": lambda: Graph(sparse.csr_array(np.floor(FEATURES.clip(0))), RELATIONS),
    "unscaled columns": lambda: Graph((FEATURES + 100) * np.logspace(-6, 9, 24), RELATIONS),
    "no relations": lambda: Graph(FEATURES),
    "an empty relation and loops": lambda: Graph(
        FEATURES, {**RELATIONS, "none": np.zeros((ENTITIES, ENTITIES)), "self": np.eye(ENTITIES)}
    ),
    "isolated entities": with_isolated_entities,
    "a hub": with_a_hub,
    "hundreds of relations": with_hundreds_of_relations,
}


@pytest.mark.parametrize("case", SOLVABLE)
def test_plain_communities_are_found_in_awkward_graphs(teacher, case):
    graph = SOLVABLE[case]()
    lesson = teacher.teach(graph, 3, seed=0)
    check(lesson, graph, 3)
    assert accuracy(PLANTED, lesson.communities) > 0.9


DEGENERATE = {
    "one entity": (np.ones((1, 4)), 1),
    "one community": (FEATURES[:20], 1),
    "a community each": (FEATURES[:5], 5),
    "one feature": (FEATURES[:20, :1], 2),
    "identical rows": (np.ones((20, 4)), 3),
    "all-zero rows": (sparse.csr_array((20, 4)), 3),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_a_graph_with_little_to_learn_still_gets_a_lesson(teacher, case):
    features, communities = DEGENERATE[case]
    graph = Graph(features, {"next": np.eye(features.shape[0], k=1)})
    check(teacher.teach(graph, communities, seed=0), graph, communities)
