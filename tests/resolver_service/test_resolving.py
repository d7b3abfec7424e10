"""The resolver behind a real worker and matcher."""

import csv
import json
import shutil

import numpy as np
import pytest

from snapstream.resolver.record import Verdict
from snapstream.wire.dead_letters import read_notes
from tests.support.resolving import (
    ask,
    clusters,
    couples,
    judge,
    misspelt,
    offline_clusters,
    page_address,
    send,
    settled,
    start_resolver,
    table,
    together,
)
from tests.support.samples import names, people, rows, save_graph, small_graph
from tests.support.system import wait_for


@pytest.fixture
def pipeline(system, record_model):
    system.publish(record_model)
    system.start("worker")
    system.start("match")
    return system


def holds_text(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.iterdir())


def test_resolved_follows_arrivals_updates_and_deletes(pipeline, tmp_path):
    resolver, records = start_resolver(pipeline), couples(100, alone=50)
    send(pipeline, records)
    before = settled(pipeline)
    assert clusters(before) == offline_clusters(records)
    assert len(clusters(before)) == 150
    assert [each["id"] for each in before["a/1"]["matches"]] == ["b/1"]
    assert before["a/1"]["source"] == "a" and before["a/1"]["matches"][0]["probability"] > 0.9

    secret, page = records["a/120"]["name"], page_address(resolver)
    wait_for(lambda: ask(page, f"/api/search?q={secret}")[1]["hits"], "the record to be indexed")
    assert holds_text(tmp_path / "resolver", secret)
    changes = {"a/0": None, "a/120": None, "b/1": people(1, 9)[0], "b/2": misspelt(records["a/3"], 7)}
    send(pipeline, changes)
    after = settled(pipeline)
    assert clusters(after) == offline_clusters(records | changes)
    assert {"a/3", "b/3", "b/2"} in clusters(after) and {"b/1"} in clusters(after)
    assert after["b/1"]["origin"] > before["b/1"]["origin"]
    assert all(after[name]["entity"] == before[name]["entity"] for name in after.keys() - changes.keys())
    wait_for(lambda: not holds_text(tmp_path / "resolver", secret), "the deleted fields to be erased")

    pipeline.run("export", "resolved", "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        exported = {f"{row['source']}/{row['id']}": row["entity"] for row in csv.DictReader(file)}
    assert exported == {name: row["entity"] for name, row in after.items()}
    shown = pipeline.run("show", "b/2").stdout
    assert f"Entity {after['b/2']['entity']} has 3 records" in shown and records["a/3"]["name"] in shown
    assert "has been deleted" in pipeline.run("show", "a/0", check=False).stderr
    from_topics = json.loads(pipeline.run("explain", "a/5", "b/6", "--json").stdout)
    assert from_topics == ask(page, "/api/why?a=a/5&b=b/6")[1]
    assert "below the threshold" in from_topics["reason"]
    assert "are one entity" in pipeline.run("explain", "a/5", "b/5", "--store", tmp_path).stdout

    assert resolver.get("/readyz")[0] == resolver.get("/healthz")[0] == 200
    assert resolver.metric("snapstream_records_out_total", topic="resolved") == pipeline.count("resolved")
    assert resolver.metric("snapstream_resolver_rounds_total", outcome="done") >= 2
    assert resolver.stop() == 0
    assert "ERROR" not in resolver.log


def test_verdicts_and_entity_ids_outlast_a_kill_a_lost_folder_and_a_second_resolver(pipeline, tmp_path):
    resolver, records = start_resolver(pipeline, "--no-page"), couples(80, alone=20)
    send(pipeline, records)
    verdicts = [("a/0", "b/0", False), ("a/1", "a/90", True), ("a/90", "a/91", True)]
    judge(pipeline, *verdicts, ("a/1", "a/91", False), ("a/2", "b/2", False), ("b/2", "a/2", None))
    pipeline.send_raw("verdicts", [(None, b'{"a": "a/5", "b": "b/5", "smae": false}')])
    before = settled(pipeline)
    assert clusters(before) == offline_clusters(records, [Verdict(*each) for each in verdicts])
    assert all(each in clusters(before) for each in [{"a/0"}, {"a/2", "b/2"}, {"a/1", "b/1", "a/90", "a/91"}])
    assert before["a/91"]["matches"][0] == {"id": "a/90", "probability": 1, "verdict": True}
    contradiction, unreadable = (read_notes(each.headers.items()) for each in pipeline.read("dlq"))
    assert (contradiction["error"], unreadable["error"]) == ("contradiction", "bad_verdict")
    assert "a/1 and a/90 are the same; a/90 and a/91 are the same" in contradiction["detail"]

    # An older copy of the store stands for a kill after `resolved` was written, but before the commit.
    resolver.kill()
    shutil.copytree(tmp_path / "resolver", tmp_path / "older")
    changes = {"a/3": None, "a/90": misspelt(records["a/90"]), "c/4": misspelt(records["a/4"], 3)}
    send(pipeline, changes)
    resolver = start_resolver(pipeline, "--no-page")
    after = settled(pipeline)
    assert clusters(after) == offline_clusters(records | changes, [Verdict(*each) for each in verdicts])
    assert all(after[name]["entity"] == before[name]["entity"] for name in after.keys() & before.keys())

    refused = pipeline.run("resolver", "--state", tmp_path / "resolver", check=False)
    assert refused.returncode == 1 and "run only one" in refused.stderr
    for folder in ("older", "lost"):
        earlier, written = resolver, {(each.partition, each.offset) for each in pipeline.read("resolved")}
        resolver = start_resolver(pipeline, "--no-page", folder=folder).says("Learnt the weights")
        assert earlier.exit_status() == 1 and "Another resolver has started" in earlier.log
        assert settled(pipeline) == after
        for each in pipeline.read("resolved"):
            if (each.partition, each.offset) not in written:
                assert json.loads(each.value)["entity"] == after[each.key.decode()]["entity"]
    assert pipeline.count("dlq") == 2


def test_known_vectors_are_resolved_with_their_duplicates_and_with_arrivals(system, live, tmp_path):
    graph = small_graph()
    folder, features = save_graph(graph, tmp_path / "graph"), graph.features.copy()
    features[100:120] = features[200:220] + rows(20, 3) * 0.01
    np.save(folder / "features.npy", features)
    system.run("trainer", "--state", tmp_path / "trainer", "--graph", folder, "--once")
    for role in ("worker", "match"):
        system.start(role)
    start_resolver(system, "--no-page")
    known = list(graph.ids)
    together(system, known[100], known[200])

    copies = features[10:30] + rows(20, 1) * 0.01
    system.send(names(20, "copy") + names(20, "new"), np.vstack([copies, rows(20, 2)]))
    found = clusters(settled(system))
    assert table(system).keys() == {*known, *names(20, "copy"), *names(20, "new")}
    expected = {frozenset([f"copy{number}", known[10 + number]]) for number in range(20)}
    expected |= set(map(frozenset, zip(known[100:120], known[200:220], strict=True)))
    assert {each for each in found if len(each) > 1} == expected
