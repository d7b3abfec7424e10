from dataclasses import replace

import numpy as np
import pytest

from trainer import Graph, train
from trainer.communities.count import count_due
from trainer.graph.generator import generate
from trainer.projector.gate import judge
from trainer.teachers import FixedEmbeddings
from trainer.training import refresh

GRAPH, _ = generate(600, 6, {})
SMALL, TINY = GRAPH.subgraph(range(300)), GRAPH.subgraph(range(5))


def share_compared(model, graph):
    return model.er_routes(graph.features).mean(axis=0) @ model.sizes / len(graph)


@pytest.fixture(scope="module")
def live():
    return train(SMALL).model


@pytest.mark.parametrize("step", [refresh, lambda graph, live: train(graph, previous=live).model])
def test_the_count_grows_by_splitting_and_shrinks_again(live, step):
    assert [count_due(live, size) for size in (0, 5, 250, 400, 600)] == [None, 2, None, None, 24]
    grown = step(GRAPH, live)
    old, new = live.assign(SMALL.features), grown.assign(SMALL.features)
    assert grown.communities == 24 and np.mean((old == new)[new < live.communities]) > 0.75
    assert judge(grown, live, GRAPH) is None
    purged = step(TINY, grown)
    assert purged.communities == 2 and judge(purged, grown, TINY) is None


def test_a_model_of_one_entity_catches_up_in_one_refresh(live):
    seed = train(GRAPH.subgraph([0])).model
    grown = refresh(SMALL, seed)
    assert (
        share_compared(grown, SMALL) < 2 * share_compared(live, SMALL) and judge(grown, seed, SMALL) is None
    )


def test_a_count_that_the_user_fixed_stays_and_returns_after_a_purge():
    fixed = train(SMALL, 8).model
    assert fixed.made.fixed_count == 8 and count_due(fixed, 10**6) is None
    purged = refresh(TINY, fixed)
    assert purged.communities == 5 and count_due(purged, 300) == 8


def test_a_model_says_what_a_default_training_would_undo(live):
    own = train(TINY, teacher=FixedEmbeddings(TINY.features)).model
    assert live.made.undone_by("auto", guided=False) is None
    assert "FixedEmbeddings" in own.made.undone_by("auto", guided=False)
    assert count_due(replace(live, made=None), 10**6) is None


def test_a_light_refresh_leaves_a_guides_large_type_whole():
    rng = np.random.default_rng(0)
    types = np.where(np.arange(600) < 420, 0, np.arange(600) % 9 + 1)
    graph = Graph(8 * np.eye(16)[types] + rng.standard_normal((600, 16)))
    guided = train(graph.subgraph(range(50, 600)), guide=types[50:]).model
    refreshed = refresh(graph, guided)
    assert np.mean(refreshed.assign(graph.features) == types) > 0.99
    assert "guide" in refreshed.made.undone_by("auto", guided=False)
