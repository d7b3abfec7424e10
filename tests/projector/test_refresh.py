from dataclasses import replace

import numpy as np
import pytest

from snapstream.errors import InputError
from trainer import Graph, train
from trainer.evaluation.scores import accuracy
from trainer.graph.generator import Relation, generate
from trainer.projector.drift import DRIFT_THRESHOLD, drift
from trainer.projector.gate import judge, set_aside
from trainer.teachers import FixedEmbeddings
from trainer.training import refresh

RELATIONS = {"buys": Relation(8000, 0.0), "knows": Relation(3000, 0.8)}
GRAPH, LABELS = generate(1100, 4, RELATIONS, separation=5)
EARLIER = GRAPH.subgraph(range(1000))
KEPT, HELD = set_aside(GRAPH)


@pytest.fixture(scope="module", params=[4, 32])
def live(request):
    return train(EARLIER, request.param).model


def moved(old, new):
    return np.mean(old.assign(EARLIER.features) != new.assign(EARLIER.features))


def test_retraining_after_growth_moves_few_and_passes_the_gate(live):
    candidate = train(KEPT, seed=1, previous=live).model
    assert moved(live, candidate) < 0.05 and candidate.sizes.sum() == 1100
    assert judge(candidate, live, KEPT, HELD) is None


def test_a_light_refresh_keeps_the_embeddings(live):
    candidate = refresh(KEPT, live)
    assert moved(live, candidate) == 0 and candidate.sizes.sum() == 1100
    assert np.array_equal(candidate.embed(GRAPH.features), live.embed(GRAPH.features))
    assert judge(candidate, live, KEPT, HELD) is None


def test_a_light_refresh_splits_a_community_that_has_outgrown_the_limit():
    live = train(EARLIER, 32).model
    rng = np.random.default_rng(0)
    crowd = rng.choice(EARLIER.features[live.assign(EARLIER.features) == 0], 300)
    graph = Graph(np.vstack([EARLIER.features, crowd + 0.2 * rng.standard_normal(crowd.shape)]))
    assert np.bincount(live.assign(graph.features)).max() > 5 * 1300 / 32 >= refresh(graph, live).sizes.max()


def test_relations_may_come_and_go(live):
    renamed = Graph(GRAPH.features, {"sells": GRAPH.relations["buys"]})
    for graph in (renamed, Graph(GRAPH.features)):
        kept, held = set_aside(graph)
        candidate = refresh(kept, live)
        assert candidate.relations == tuple(graph.relations)
        assert judge(candidate, live, kept, held) is None


def test_a_new_class_is_drift_and_gets_its_own_community():
    live = train(GRAPH.subgraph(np.flatnonzero(LABELS[:800] != 3)), 4).model
    later, labels = GRAPH.features[800:], LABELS[800:]
    assert drift(live, later[labels != 3]) < DRIFT_THRESHOLD < drift(live, later[labels == 3])
    assert drift(live, later[:0]) == 0

    candidate = train(KEPT, previous=live).model
    assert accuracy(LABELS, candidate.assign(GRAPH.features)) > 0.95
    assert np.mean((candidate.assign(later) == live.assign(later))[labels != 3]) > 0.7
    assert judge(candidate, live, KEPT, HELD) is None


def test_an_unrelated_model_that_is_as_good_passes_the_gate(live):
    assert judge(train(KEPT, live.communities, seed=2).model, live, KEPT, HELD) is None


def test_the_gate_names_what_is_worse(live):
    count, projector = live.communities, live.projector
    collapsed = replace(projector, offsets=projector.offsets + 99 * np.eye(count, dtype=np.float32)[0])
    by_one_feature = FixedEmbeddings(GRAPH.features[:, 0].argsort().argsort()[:, None])
    candidates = {
        "balance": replace(live, projector=collapsed),
        "links": replace(live, relations=("knows", "buys")),
        "copies": train(GRAPH, count, teacher=by_one_feature).model,
        "width": train(Graph(GRAPH.features[:50, :3])).model,
    }
    assert [judge(model, live, KEPT, HELD).reason for model in candidates.values()] == list(candidates)


def test_the_same_pairs_are_set_aside_as_the_graph_grows():
    for name, edges in GRAPH.relations.items():
        assert (KEPT.relations[name] + HELD[name] != edges).nnz == 0
        assert 0.03 < HELD[name].nnz / edges.nnz < 0.07
        assert (set_aside(EARLIER)[1][name] != HELD[name].tocsr()[:1000, :1000]).nnz == 0


def test_a_model_of_another_width_cannot_be_carried_on(live):
    narrow = Graph(GRAPH.features[:, :8])
    with pytest.raises(InputError, match="32 features"):
        train(narrow, previous=live)
    with pytest.raises(InputError, match="32 features"):
        refresh(narrow, live)
