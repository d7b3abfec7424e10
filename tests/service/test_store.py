import json
import resource
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainer
from snapstream.errors import SettingsError
from snapstream.wire.records import pack_origin
from tests.service.test_membership import as_entities, assert_true
from tests.support.needs import ROOT, SNAPSTREAM
from tests.support.samples import names, people, rows, save_graph, small_graph
from tests.support.system import System
from trainer.service.database import FORMAT
from trainer.service.graphs import store_graph, stored_graph
from trainer.service.reservoir import Reservoir
from trainer.service.store import Store
from trainer.service.stored import Stored

RELEASED = ROOT / "tests/service"


def released_state(folder):
    """Of a graph of 40, after which "4" was updated, "3" deleted, and "new" sent with an edge."""
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "state.sqlite")) as db:
        db.executescript((RELEASED / "state-format-1.sql").read_text())
    return folder


def test_state_and_topics_of_format_1_are_taken_up_whole(kafka, tmp_path):
    state = released_state(tmp_path / "state")
    with System(kafka.address, tmp_path, partitions=2, prefix="released") as system:
        producer = system.raw_producer()
        for name, records in msgpack.unpackb((RELEASED / "topics-format-1.msgpack").read_bytes()).items():
            for partition, key, value, headers in records:
                producer.produce(system.topic(name), value, key, partition, headers=list(map(tuple, headers)))
        assert producer.flush(30) == 0
        with closing(sqlite3.connect(state / "state.sqlite")) as db, db:
            identity = json.dumps(system.cluster.identity("er"))
            db.execute("UPDATE notes SET value = ? WHERE name = 'er topic'", [identity])
        written, graph = system.count("er"), stored_graph(Store(released_state(tmp_path / "copy")))
        assert set(graph.ids) == {*names(40, ""), "new"} - {"3"}
        assert sorted(graph.relations) == ["buys", "knows", "likes"]

        never = ["--refresh-growth", 0, "--refresh-every", 0, "--retrain-every", 0]
        system.run("trainer", "--state", state, "--once", *never)
        assert system.count("er") == written
        entities = as_entities(graph) | {"late": rows(1, seed=1)[0]}
        assert np.array_equal([entities["4"], entities["new"]], rows(2))
        assert_true(system, entities)

        # That trainer made the model itself, so this one may replace it.
        system.start("worker")
        more = dict(zip(names(100), small_graph(100, 3).features, strict=True))
        system.send(list(more), np.array(list(more.values())))
        system.drained()
        assert "Starting a full refresh" in system.run("trainer", "--state", state, "--once").stderr
        assert (system.live_model().made.by, system.live_model().communities) == ("trainer", 12)
        assert_true(system, entities | more)


def test_state_of_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(SettingsError, match=f"format {FORMAT + 1}; upgrade"):
        Store(tmp_path)


def test_records_keep_their_fields_source_and_distinct_and_a_folder_s_edit_is_seen(tmp_path):
    store, records = Store(tmp_path), people(3)
    store_graph(store, trainer.Graph.from_records(records, sources=["a", "b", None]))
    stamps = [each.stamp for each in next(store.live()).values()]
    store_graph(
        store, trainer.Graph.from_records(records, sources=["a", "c", None], distinct=[True, False, False])
    )
    graph = stored_graph(store, ["Town"])
    assert (graph.attrs, graph.sources, graph.ignored) == (records, ["a", "c", ""], ("town",))
    assert graph.distinct.tolist() == [True, False, False]
    assert [each.stamp in stamps for each in next(store.live()).values()] == [False, False, True]


TRIPLES = st.tuples(st.integers(1, 3), st.integers(1, 2), st.integers(1, 3))


@given(st.lists(TRIPLES), st.lists(st.lists(st.tuples(TRIPLES, st.booleans()), max_size=6), max_size=6))
def test_the_last_word_on_an_edge_wins_and_a_folder_speaks_first(folder_edges, fetches):
    expected = set(folder_edges)
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        for fetch in fetches:
            store.add_edges(np.array([(a, -r if gone else r, b) for (a, r, b), gone in fetch]))
            for triple, gone in fetch:
                (expected.discard if gone else expected.add)(triple)
        store.add_edges(np.array(folder_edges), from_graph=True)
        assert set(map(tuple, store.edges().tolist())) == expected


def test_batches_are_bounded_in_bytes(tmp_path):
    store, ids = Store(tmp_path), names(400)
    store.put_entities(Stored(name, pack_origin((1, 0, 0)), None, bytes(50_000), unlearnt=1) for name in ids)
    for batches in (store.scan(), store.live(), store.entities(ids), store.unlearnt(0)):
        sizes = list(map(len, batches))
        assert sum(sizes) == 400
        assert max(sizes) * 50_000 < 5 << 20


def test_a_reservoir_takes_as_much_from_the_first_fetch_as_from_the_last():
    sample = Reservoir(1000)
    for fetch in range(10):
        sample.extend([str(fetch)] * 700)
    assert all(60 < sample.items.count(str(fetch)) < 140 for fetch in range(10))


def test_a_full_disk_is_named_and_the_next_start_goes_on(system, live):
    graph = trainer.Graph(rows(5000))
    command = [
        "trainer",
        "--state",
        system.folder / "state",
        "--graph",
        save_graph(graph, system.folder / "g"),
    ]
    stopped = subprocess.run(
        [SNAPSTREAM, *map(str, command)],
        env=system.env,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert stopped.returncode == 1
    assert "its disk is full" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    system.run(*command, "--once")
    assert_true(system, as_entities(graph))
