"""One method at every size: a graph too large to learn from whole, and one full of near copies."""

import numpy as np
import pytest

from benchmarks.copies import copied
from trainer import Graph, train
from trainer.evaluation.scores import accuracy
from trainer.graph import sampling
from trainer.graph.folder import load_labels
from trainer.graph.generator import Relation, generate
from trainer.projector.drift import DRIFT_THRESHOLD, drift
from trainer.projector.gate import judge, set_aside
from trainer.teachers.auto import AutoTeacher

GRAPH, PLANTED = generate(10_000, 4, {"buys": Relation(20_000, 0.0)}, separation=4)


def test_a_sample_keeps_edges_the_wanted_entities_and_a_share_of_those_without_edges():
    rows = sampling.sample_with_neighbours(GRAPH, 1000, np.random.default_rng(0), np.arange(50))
    edges = GRAPH.relations["buys"]
    alone = np.isin(np.arange(len(GRAPH)), edges.coords, invert=True)
    assert len(set(rows)) == 1000 and set(range(50)) <= set(rows)
    assert GRAPH.subgraph(rows).relations["buys"].nnz > 4 * edges.nnz / 100
    assert alone[rows].mean() == pytest.approx(alone.mean(), abs=0.015)


@pytest.mark.parametrize("guide", [None, np.where(np.arange(10_000) < 40, PLANTED, -1)])
def test_a_model_of_a_sample_counts_and_places_the_whole_graph(monkeypatch, guide):
    monkeypatch.setattr(sampling, "MOST_ENTITIES", 1000)
    graph, held = set_aside(GRAPH)
    fit = train(graph, 4, guide=guide)
    assert accuracy(PLANTED, fit.communities) > 0.9
    np.testing.assert_array_equal(fit.model.sizes, np.bincount(fit.model.assign(graph.features)))
    assert drift(fit.model, graph.features[:1000]) < DRIFT_THRESHOLD
    assert fit.model.ranker and judge(fit.model, fit.model, graph, held) is None


def test_near_copies_do_not_swamp_the_prior_on_words(shared_data):
    graph = Graph.load(folder := shared_data / "graphs/wisconsin")
    graph, labels = copied(graph, load_labels(folder, graph), 5000, 0)
    assert accuracy(labels, AutoTeacher().teach(graph, 5, 0).communities) > 0.62


def test_a_sample_fills_up_where_no_entity_has_edges():
    rows = sampling.sample_with_neighbours(
        GRAPH.with_edges({}), 1000, np.random.default_rng(0), np.arange(400)
    )
    assert len(set(rows)) == 1000 and set(range(400)) <= set(rows)
