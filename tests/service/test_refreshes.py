import json
import sqlite3
import time

import numpy as np
import pytest

import trainer
from snapstream import Producer
from snapstream.errors import SettingsError
from snapstream.operations.delay import consumer_delay
from snapstream.wire.parsing import pack
from tests.support.needs import ROOT
from tests.support.samples import names, rows, save_graph, small_graph
from tests.support.system import wait_for
from trainer.evaluation.scores import accuracy
from trainer.graph.folder import load_labels
from trainer.service.candidate import learn
from trainer.service.graphs import store_graph, stored_graph
from trainer.service.refresh import Order, Recipe
from trainer.service.store import Store, Stored, pack_origin
from trainer.service.triggers import Policy, Triggers


def start_trainer(system, graph, *options):
    folder = save_graph(graph, system.folder / "graph")
    return system.start("trainer", "--state", system.folder / "state", "--graph", folder, *options)


def test_growth_starts_a_refresh_but_not_after_a_rollback_until_one_is_asked_for(system, live):
    graph = small_graph()
    service = start_trainer(system, graph).says("agrees with")
    system.start("worker")
    assert service.get("/readyz")[0] == service.get("/healthz")[0] == 200
    system.send(names(70), graph.features[:70])
    service.says("Starting a light refresh (growth): the graph has changed by 1")
    system.send(["meanwhile"], graph.features[-1:])
    wait_for(
        lambda: service.metric("snapstream_records_in_total", topic="er") == system.count("er"), "ingest"
    )
    service.says("agrees with", times=2)
    assert service.metric("snapstream_refreshes_total", kind="light", trigger="growth", outcome="passed") == 1

    assert f"{live.version} is live, and pinned" in system.run("model", "rollback").stdout
    system.send(names(100, "more"), graph.features[500:])
    system.drained()
    service.says("agrees with", times=3)
    assert service.stop() == 0
    assert "Starting a" not in system.run("trainer", "--state", system.folder / "state", "--once").stderr

    assert "queued" in system.run("model", "refresh", "--full", "--wait", 0).stdout
    assert (
        "Starting a full refresh (command)"
        in system.run("trainer", "--state", system.folder / "state", "--once").stderr
    )
    assert json.loads(system.run("status", "--json").stdout)["model"]["pinned"] is False


def test_a_worse_candidate_is_not_published(system, live):
    guide = system.folder / "guide.csv"
    guide.write_text(
        "id,label\n" + "".join(f"{row},{'rare' if row == 0 else 'usual'}\n" for row in range(600))
    )
    service = start_trainer(system, small_graph(), "--guide", guide, "--communities", 2).says("agrees with")
    refused = system.run("model", "refresh", "--full", check=False)
    assert f"The trainer kept model {live.version}" in refused.stderr
    assert "candidate rejected" in service.log
    assert service.metric("snapstream_rejections_total") == 1
    assert list(system.catalogue().manifests) == [live.version]


def test_a_class_that_arrives_later_is_learned_without_being_asked(system, shared_data):
    whole = trainer.Graph.load(shared_data / "graphs/acm").with_relations(["PAP"])
    labels = load_labels(shared_data / "graphs/acm", whole)
    order = np.argsort(labels == 2, kind="stable")
    graph, labels, known = whole.subgraph(order), labels[order], int((labels != 2).sum())
    service = start_trainer(system, graph.subgraph(np.arange(known)), "--communities", 3)
    system.start("worker")
    from_scratch = accuracy(labels, trainer.train(graph, 3).model.assign(graph.features))
    service.says("agrees with")
    assert accuracy(labels, system.live_model().assign(graph.features)) < from_scratch - 0.1

    edges = graph.relations["PAP"]
    new = np.maximum(edges.row, edges.col) >= known
    with Producer(system.connection) as producer:
        producer.send_edges(
            (source, "PAP", target) for source, target in zip(edges.row[new], edges.col[new], strict=True)
        )
        producer.send_many(np.arange(known, len(graph)), graph.features[known:])
    service.says("Starting a full refresh (drift)")
    wait_for(
        lambda: accuracy(labels, system.live_model().assign(graph.features)) > from_scratch - 0.03,
        "the new class",
        120,
    )


def test_edges_may_come_first_and_bad_ones_go_to_the_dlq(system, live):
    with Producer(system.connection) as producer:
        producer.send_edges(
            [("a", "cites", "b\0c"), ("a", "cites", "never sent"), ("b\0c", "likes", "a")] * 2
        )
        producer.send_many(["a", "b\0c"], rows(2))
    system.send_raw("edges", [(b"k", b'{"source": "a"}')])
    system.start("worker")
    system.drained()
    for _ in range(2):
        system.run("trainer", "--state", system.folder / "state", "--once")
    graph = stored_graph(Store(system.folder / "state", writable=False))
    found = {
        name: [(graph.ids[a], graph.ids[b]) for a, b in zip(*edges.coords, strict=True)]
        for name, edges in graph.relations.items()
    }
    assert found == {"cites": [("a", "b\0c")], "likes": [("b\0c", "a")]}
    [letter] = system.read("dlq")
    assert letter.headers["snapstream.error"] == b"bad_edge"

    ends = system.cluster.offsets("er")
    system.cluster.commit("slow", dict.fromkeys(ends, 0))
    system.cluster.commit("quick", ends)
    age = time.time() - min(each.timestamp for each in system.stream("er")) / 1000
    assert age <= consumer_delay(system.cluster, "slow", "er") < age + 30
    assert consumer_delay(system.cluster, "quick", "er") == 0


@pytest.mark.parametrize(
    ("policy", "changes", "drift", "due"),
    [
        (Policy(0.1, 0.5, 0, 0, True), 5, 0, None),
        (Policy(0.1, 0.5, 0, 0, True), 10, 0, ("light", "growth")),
        (Policy(0.1, 0.5, 0, 0, True), 50, 0, ("full", "growth")),
        (Policy(0.1, 0.5, 0, 0, True), 5, 1, ("full", "drift")),
        (Policy(0.1, 0.5, 0, 0, False), 5, 1, None),
        (Policy(0, 0, 1e-9, 0), 1, 0, ("light", "timer")),
        (Policy(0, 0, 1e-9, 1e-9), 1, 0, ("full", "timer")),
        (Policy(0, 0, 1e-9, 1e-9), 0, 0, None),
    ],
)
def test_what_makes_a_refresh_due(tmp_path, policy, changes, drift, due):
    store = Store(tmp_path)
    store_graph(store, small_graph(100))
    triggers = Triggers(store, policy)
    triggers.restart("full", triggers.mark())
    store.put_entities(Stored(name, pack_origin((1, 0, 0)), pack(b""), b"") for name in names(changes))
    trigger = triggers.due(drift, quiet_seconds=0)
    assert (trigger and trigger[:2]) == due


def test_a_guide_may_name_entities_that_were_deleted_since(tmp_path):
    (tmp_path / "guide.csv").write_text("id,label\n0,a\n1,b\ndeleted,a\n")
    assert learn(small_graph(60, 2), Order("full", Recipe(guide=str(tmp_path / "guide.csv")), None)).model


def test_state_of_format_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    with sqlite3.connect(tmp_path / "state.sqlite") as db:
        db.executescript((ROOT / "tests/service/state-format-1.sql").read_text())
    graph = stored_graph(Store(tmp_path, writable=False))
    assert (list(graph.ids), graph.features.tolist()) == (["a", "b"], [[1, 0], [0, 2]])
    assert graph.relations["cites"].toarray().tolist() == [[0, 1], [0, 0]]
    db.execute("PRAGMA user_version = 2")
    with pytest.raises(SettingsError, match="format 2; upgrade"):
        Store(tmp_path)
