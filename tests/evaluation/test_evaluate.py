import json
import shutil

import numpy as np
import pytest
from scipy import sparse
from typer.testing import CliRunner

from benchmarks import paper
from tests.support.needs import ROOT
from trainer.cli import app
from trainer.evaluation.quality import Trial
from trainer.graph.generator import Relation, generate


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "graphs" / "planted"
    (folder / "relations").mkdir(parents=True)
    graph, planted = generate(200, 4, {"buys": Relation(1500, 0.0), "noise": Relation(600, None)}, features=8)
    np.save(folder / "features.npy", graph.features)
    np.save(folder / "labels.npy", planted)
    for name, edges in graph.relations.items():
        sparse.save_npz(folder / "relations" / f"{name}.npz", edges)
    return folder


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", "--seeds", "1", *map(str, arguments)])


def test_labels_edges_and_matches_are_all_scored(folder):
    np.save(folder / "arrivals.npy", np.load(folder / "features.npy")[:2])
    (folder / "matches.csv").write_text("arrival_row,known_row\n0,0\n1,1\n")
    [report] = json.loads(
        evaluate(folder, "--relations", "buys", "--json", "--plot", folder / "a.svg").stdout
    )
    assert (report["communities"], report["homophily"]) == (4, 0)
    graph, arrivals = report["scores"]["graph"], report["scores"]["arrivals"]
    assert graph["auto"]["acc"] > graph["k-means"]["acc"] > 50
    assert arrivals["auto"]["acc"] > 50
    assert report["routes"]["duplicates"]["recall"] == 100  # An exact copy always lands at home.
    assert report["routes"]["links"]["recall"] > report["routes"]["links"]["share"]
    assert (folder / "a.svg").read_text().count('id="axes_') == 3


def test_the_table_of_a_folder_without_labels(folder):
    (folder / "labels.npy").unlink()
    printed = evaluate(folder, "--communities", "5").stdout
    assert "| planted | 5           | links " in printed
    assert "ACC" not in printed


def test_mistakes_are_named(folder):
    assert "no relation 'sells'" in str(evaluate(folder, "--relations", "sells").exception)
    assert "'best' is not one of" in evaluate(folder, "--teacher", "best").stderr
    assert "not a folder" in str(evaluate(folder, folder / "missing").exception)
    assert "plot cannot be saved" in str(evaluate(folder, "--plot", "a.doc").exception)
    (folder / "labels.npy").unlink()
    assert "nothing to score" in str(evaluate(folder, "--relations", "").exception)


def test_a_guided_run_is_scored_only_on_labels_that_it_was_not_shown():
    graph, _ = generate(200, 2, {}, separation=0.0)
    unlearnable = np.arange(200) % 2
    assert Trial(graph, unlearnable, 2, seeds=1).guided(share=0.8).acc < 75


def test_the_paper_benchmark_rewrites_only_the_sections_asked_for(folder, tmp_path):
    page = tmp_path / "quality.md"
    shutil.copy(ROOT / "docs" / "quality.md", page)
    before = page.read_text()
    assert all(f"<!-- {section} -->" in before for section in paper.SECTIONS)
    paper.main(["homophily"], data=tmp_path, docs=tmp_path, seeds=1, graphs="planted")
    above, section = page.read_text().split("<!-- homophily -->")
    section, below = section.split("<!-- /homophily -->")
    assert "buys 0.00" in section
    assert before.startswith(above) and before.endswith(below)
