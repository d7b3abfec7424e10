"""What is particular to `snapkg`. The contract of all teachers is tested in tests/teachers."""

import numpy as np
import torch
from scipy import sparse

from trainer.evaluation.quality import Trial
from trainer.graph.folder import load_labels
from trainer.graph.generator import Relation, generate
from trainer.graph.graph import Graph
from trainer.teachers.snapkg import SnapKgTeacher
from trainer.teachers.snapkg.views import MAX_VIEWS_AN_ENTITY, build_views, most_similar


def test_only_the_most_similar_neighbours_are_kept():
    angles = np.array([0, 0.1, 0.5, 2, 3], dtype=np.float32)
    links = sparse.csr_array(np.triu(np.ones((5, 5)), 1)[::-1, ::-1])
    kept = most_similar(links, np.column_stack([np.cos(angles), np.sin(angles)]), keep=2)
    assert [row.nonzero()[0].tolist() for row in kept.toarray()] == [[], [0], [0, 1], [1, 2], [2, 3]]


def test_an_entity_keeps_its_busiest_views():
    stars = {f"r{size}": np.outer(np.arange(10) == 0, np.arange(10) <= size) for size in range(1, 10)}
    vectors = np.eye(10, dtype=np.float32)
    views = build_views(Graph(vectors, stars), vectors, keep=3, hops=1)
    assert sorted(views.relation[0]) == list(range(9 - MAX_VIEWS_AN_ENTITY, 9))
    assert views.relation[9].tolist() == [8] + [-1] * (MAX_VIEWS_AN_ENTITY - 1)


def test_it_gains_from_homophily_and_loses_from_heterophily():
    alike, unlike = (Trial(*generate(300, 3, {"r": Relation(1500, h)}, separation=2), 3, 1) for h in (0.9, 0))
    assert alike.taught("snapkg").acc > alike.k_means().acc > unlike.taught("snapkg").acc


def test_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    SnapKgTeacher().teach(generate(20, 2, {})[0], 2, seed=1)
    assert torch.equal(torch.get_rng_state(), before)


def test_acm_is_within_three_points_of_the_paper(shared_data):
    folder = shared_data / "graphs" / "acm"
    graph = Graph.load(folder)
    assert Trial(graph, load_labels(folder, graph), 3, seeds=1).taught("snapkg").acc > 91.5 - 3
