import json

import numpy as np
import pytest
from scipy import sparse
from typer.testing import CliRunner

from trainer.cli import app
from trainer.evaluation.inspection import inspection, inspection_text
from trainer.graph.generator import Relation, generate
from trainer.graph.graph import Graph, edge_matrix
from trainer.graph.homophily import edge_homophily, profile_relations
from trainer.graph.verdict import verdict


def test_loops_direction_and_unlabelled_ends_do_not_count():
    edges = edge_matrix(np.array([0, 1, 1, 2, 3]), np.array([1, 0, 2, 2, 0]), 4)
    measured = edge_homophily(edges, np.array([0, 0, 1, -1]))
    assert (measured.share, measured.pairs, measured.chance) == (0.5, 2, 0.75**2 + 0.25**2)
    assert edge_homophily(edges, np.array([0, -1, 1, -1])) is None


def test_a_samples_interval_holds_the_whole_graphs_figure():
    graph, planted = generate(1000, 4, {"r": Relation(30_000, 0.7)})
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(1000) < 0.2, rng.integers(4, size=1000), planted)  # Errors that edges share.
    edges = graph.relations["r"]
    whole = edge_homophily(edges, labels).share
    samples = [edge_homophily(edges, np.where(rng.random(1000) < 0.15, labels, -1)) for _ in range(100)]
    assert sum(sample.low <= whole <= sample.high for sample in samples) >= 90
    assert max(sample.high - sample.low for sample in samples) < 0.3


def test_the_estimate_ranks_planted_relations_without_labels():
    relations = {f"h{share}": Relation(3000, share) for share in (0.0, 0.3, 0.6, 0.9)}
    estimates = [profile.estimate for profile in profile_relations(generate(600, 4, relations)[0])]
    assert estimates == sorted(estimates)
    assert estimates[0] < 0 < estimates[-1]


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    ("homophily", "auto", "snapkg"),
    [
        (0.9, "edges to count", "work: like"),
        (0.0, "edges to count", "Do not"),
        (None, "little pattern", "Do not"),
    ],
)
def test_the_verdict(homophily, auto, snapkg, labelled):
    graph, planted = generate(600, 4, {"r": Relation(3000, homophily)})
    words = verdict(graph, planted if labelled else None)
    assert auto in words["auto"]
    assert snapkg in words["snapkg"]
    assert ("can mislead" in words["snapkg"]) != labelled


@pytest.mark.parametrize(
    "graph",
    [
        Graph([[1.0]]),
        Graph([[1.0]], {"loop": [[1]]}),
        Graph(np.ones((4, 2)), {"all": np.ones((4, 4)), "none": np.zeros((4, 4))}),
        Graph(sparse.csr_array((4, 50)), {"one": np.eye(4, k=3)}),
    ],
)
def test_odd_graphs_give_a_report(graph):
    report = inspection(graph, np.zeros(len(graph), int))
    assert json.loads(json.dumps(report, allow_nan=False))["entities"] == len(graph)
    assert "snapkg: " in inspection_text(report)


@pytest.mark.parametrize(
    ("name", "highest", "mean"),
    [
        ("acm", 0.82, 0.73),
        ("dblp", 0.80, 0.60),
        ("imdb", 0.62, 0.55),
        ("yelp", 0.64, 0.49),
        ("texas", 0.06, 0.06),
        ("wisconsin", 0.18, 0.18),
        ("chameleon-logbins", 0.32, 0.32),
    ],
)
def test_inspect_gives_the_published_homophily(shared_data, name, highest, mean):
    printed = CliRunner().invoke(app, ["inspect", str(shared_data / "graphs" / name), "--json"]).stdout
    shares = [relation["homophily"] for relation in json.loads(printed)["relations"]]
    assert (max(shares), np.mean(shares)) == pytest.approx((highest, mean), abs=0.01)
