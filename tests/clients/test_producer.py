import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from aiokafka.partitioner import murmur2
from scipy import sparse

from snapstream import Connection, Producer
from snapstream.brokers.apache import free_port
from snapstream.errors import BrokerError, DeliveryError, InputError, SettingsError
from tests.support.samples import names, rows


def test_ids_go_where_kafka_s_own_partitioner_sends_them(system):
    system.send([*names(200), "Zoë"], rows(201))
    assert all(each.partition == (murmur2(each.key) & 0x7FFFFFFF) % 4 for each in system.read("entities"))


def test_any_numeric_rows_are_sent_in_the_compact_forms_and_in_order(system):
    counts = np.array([[0, 1, 0], [1, 0, 1]])
    with Producer(system.connection) as producer:
        for kind in (bool, np.uint8, np.int64, np.float16, ">f8"):
            producer.send_many(np.array([7, 8]), np.asfortranarray(counts.astype(kind)))
        producer.send_many(["7", "8"], sparse.coo_matrix(counts), [{"n": np.int64(1)}, None])
        producer.send(7, sparse.csr_array(counts)[0])
        producer.send("7", [0, 1, 0], {"title": "é"})
        producer.delete(7)
        producer.send_edge(7, "cites", "8")
    sevens = [each.value and each.fields for each in system.read("entities") if each.key == b"7"]
    row = {"id": "7", "features": np.array([0, 1, 0], "<f4").tobytes()}
    thin = {"id": "7", "features": {"indices": b"\1\0\0\0", "values": np.float32(1).tobytes(), "width": 3}}
    assert sevens == [*[row] * 5, thin | {"attrs": {"n": 1}}, thin, row | {"attrs": {"title": "é"}}, None]
    assert [each.fields for each in system.read("edges")] == [
        {"source": "7", "relation": "cites", "target": "8"}
    ]


def test_rows_that_fill_many_batches_all_arrive_once(system):
    system.send(names(60_000), rows(60_000))
    system.send(names(30, "wide"), np.ones((30, 131_072)))
    assert sorted(each.key.decode() for each in system.stream("entities")) == sorted(
        names(60_000) + names(30, "wide")
    )


def test_a_bad_call_names_the_cause_and_sends_nothing(system):
    with Producer(system.connection) as producer:
        for arguments, cause in [
            ((["a", "b"], [[1.0], [np.nan]]), "'b'.*NaN"),
            ((["a"], [[1e300]]), "NaN or infinity"),
            ((["a"], [[1], [2]]), "as many ids"),
            ((["a"], [["x"]]), "real numbers"),
            ((["a", "b"], [[1], [1, 2]]), "differ in length"),
            (([1.5], [[1]]), "float"),
            (("ab", [[1], [2]]), "sequence"),
            ((["a", ""], [[1], [2]]), "empty"),
            ((["a"], [[1]], [{"x": object()}]), "object"),
            ((["a"], np.ones((1, 300_000))), "fewer features"),
        ]:
            with pytest.raises(InputError, match=cause):
                producer.send_many(*arguments)
    assert system.count("entities") == 0


def test_rows_are_checked_against_the_live_model(system, stream_models):
    system.publish(replace(stream_models[0], space="minilm"))
    with pytest.raises(InputError, match="'mpnet', but the model takes 'minilm'"):
        Producer(system.connection, space="mpnet")
    with Producer(system.connection, space="minilm") as producer:
        with pytest.raises(InputError, match="has 99 features, but the model takes 16"):
            producer.send("a", sparse.csr_array(([1.0], [3], [0, 1]), (1, 99)))
        with pytest.raises(InputError, match="These topics take vectors"):
            producer.send("a", {"name": "Ada"})
        producer.send("a", rows(1))
        producer.delete_edge("a", "cites", "b")
    assert [each.fields["space"] for each in system.read("entities")] == ["minilm"]
    assert [each.fields["deleted"] for each in system.read("edges")] == [True]


def test_a_failed_delivery_is_raised(system):
    system.set_config("entities", max_message_bytes=1000)
    with (
        pytest.raises(DeliveryError, match=r"entities.*Message size too large"),
        Producer(system.connection) as producer,
    ):
        producer.send("a", np.ones(1000))


def test_a_script_that_forgets_to_close_loses_nothing(system):
    script = "import snapstream; snapstream.Producer().send('a', [1, 2])"
    subprocess.run([sys.executable, "-c", script], env=system.env, check=True)
    assert system.count("entities") == 1


def test_a_missing_broker_or_topic_is_named(kafka):
    with pytest.raises(BrokerError, match="Cannot connect"):
        Producer(Connection(f"127.0.0.1:{free_port()}"))
    with pytest.raises(SettingsError, match="topics create"):
        Producer(Connection(kafka.address, "absent"))
