import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from typer.testing import CliRunner

from trainer.cli import app
from trainer.graph.datasets import DATASETS
from trainer.graph.folder import load_labels
from trainer.graph.graph import Graph


@pytest.fixture
def served(tmp_path):
    return tmp_path / "served"


@pytest.fixture
def fetch(tmp_path, served, monkeypatch):
    """Runs the command against a server on loopback, and never against the real origin."""
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        options = ["--mirror", f"http://127.0.0.1:{server.server_port}", "-o", str(tmp_path / "graph")]
        yield lambda name: CliRunner().invoke(app, ["datasets", "fetch", name, *options])
        server.shutdown()


def publish(served, file, content):
    path = served / file.repo / file.commit / file.path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("name", DATASETS)
def test_the_published_files_give_the_known_graph(name, fetch, served, shared_data, tmp_path):
    for file in DATASETS[name].files:
        publish(served, file, (shared_data / "published" / name / file.path.split("/")[-1]).read_bytes())
    assert fetch(name).exit_code == 0
    folders = tmp_path / "graph", shared_data / "graphs" / name
    fetched, known = map(Graph.load, folders)
    assert (fetched.features != known.features).nnz == 0
    assert list(fetched.relations) == list(known.relations)
    for relation, edges in known.relations.items():
        assert np.array_equal(fetched.relations[relation].coords, edges.coords)
    assert np.array_equal(*map(load_labels, folders, (fetched, known)))
    ours, theirs = (json.loads((folder / "SOURCE.json").read_text())["files"] for folder in folders)
    assert ours == theirs


def test_a_failed_download_writes_nothing(fetch, served, tmp_path):
    assert "404" in str(fetch("acm").exception)
    publish(served, DATASETS["acm"].files[0], b"something else")
    assert "SHA-256" in str(fetch("acm").exception)
    assert list(tmp_path.iterdir()) == [served]


def test_an_unknown_name_and_a_used_folder_are_refused(fetch, tmp_path):
    assert "choose acm, texas, wisconsin" in str(fetch("mag").exception)
    (tmp_path / "graph" / "mine").mkdir(parents=True)
    assert "already exists" in str(fetch("texas").exception)
