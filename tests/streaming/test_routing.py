import json
import resource
from collections import Counter

import confluent_kafka
import msgpack
import numpy as np
import psutil
import pytest
from scipy import sparse

from snapstream import Producer
from tests.support.bad_input import BAD_RECORDS, GOOD, entity
from tests.support.samples import WIDTH, names, people, rows
from tests.support.system import System, wait_for


def test_each_arrival_is_written_as_the_contract_says(system, live):
    features = rows(500)
    worker = system.start("worker", "--er-budget", 0.1)
    system.send(range(400), features[:400], [{"n": n} for n in range(400)])
    system.send(range(400, 500), sparse.csr_array(features[400:]))
    system.drained()

    sent = {each.key.decode(): each for each in system.read("entities")}
    wanted = live.er_routes(features, 0.1)
    homes, routes = live.assign(features), np.zeros((500, live.communities), int)
    for record in system.read("er"):
        fields, source = record.fields, sent[record.fields["id"]]
        row, community = int(fields["id"]), fields["community"]
        routes[row, community] += 1
        assert fields["role"] == ("home" if community == homes[row] else "probe")
        assert record.key.decode() == f"{community}:{row if fields['role'] == 'home' else ''}"
        assert record.partition == community % 4
        assert fields["origin"] == [source.timestamp, source.partition, source.offset]
        assert (fields["features"], fields["attrs"]) == (
            source.fields["features"],
            source.fields.get("attrs", {}),
        )
        assert (fields["model"], fields["routes"]) == (live.version, wanted[row].sum())
    np.testing.assert_array_equal(routes, wanted)
    assert routes.sum() > 500
    lp = [(int(each.key), each.fields["community"], each.partition) for each in system.read("lp")]
    assert sorted(lp) == [(row, home, home % 4) for row, home in enumerate(homes)]

    assert worker.metric("snapstream_records_in_total") == 500
    assert worker.metric("snapstream_records_out_total", topic="er") == routes.sum()
    assert worker.metric("snapstream_er_routes_sum") == routes.sum()
    assert worker.metric("snapstream_end_to_end_seconds_count") == 500
    assert worker.metric("snapstream_model_info", version=live.version) == 1
    assert worker.get("/healthz")[0] == 200

    status = json.loads(system.run("status", "--json").stdout)
    assert (status["model"]["version"], status["total_lag"]) == (live.version, 0)
    assert [each["partitions"] for each in status["workers"]] == [[0, 1, 2, 3]]
    roles = {each["role"]: (each["running"], each["lag"]) for each in status["roles"]}
    assert (roles["worker"], roles["matcher"], roles["trainer"]) == ((1, 0), *[(0, routes.sum())] * 2)
    system.cluster.commit(
        mine := f"{system.connection.prefix}-mine", dict.fromkeys(system.cluster.offsets("lp"), 0)
    )
    assert f"'{mine}', an lp consumer: NOT RUNNING, 500 records behind" in system.run("status").stdout
    assert status["hottest_communities"][0]["records"] == routes.sum(axis=0).max()
    line = json.loads(system.run("tail", "lp", "--limit", 1).stdout)
    np.testing.assert_allclose(line["embedding"], live.embed(features)[int(line["id"])], atol=1e-4)


def test_a_delete_goes_to_every_partition_in_its_turn(system, live):
    with Producer(system.connection) as producer:
        producer.send("a", GOOD)
        producer.delete("a")
        producer.send("a", GOOD)
    system.start("worker", "--er-budget", 0)
    system.drained()
    records = system.read("er")
    assert sorted(each.partition for each in records if each.key == b":a") == [0, 1, 2, 3]
    home = live.assign([GOOD])[0] % 4
    assert [each.fields["role"] for each in records if each.partition == home] == ["home", "delete", "home"]
    lp = [(each.partition, each.fields.get("deleted", False)) for each in system.read("lp")]
    assert sorted(partition for partition, deleted in lp if deleted) == [0, 1, 2, 3]
    assert [deleted for partition, deleted in lp if partition == home] == [False, True, False]


def test_bad_records_go_to_the_dlq_untouched_and_are_replayed_once(system, live):
    bad = [(key, value) for key, value, _ in BAD_RECORDS.values()]
    good = [(name.encode(), entity(id=name)) for name in names(len(bad))]
    system.send_raw("entities", [record for pair in zip(good, bad, strict=True) for record in pair])
    worker = system.start("worker")
    system.drained()

    assert sorted(each["id"] for each in system.er("home")) == sorted(names(len(bad)))
    letters = system.read("dlq")
    found = [(each.key, each.value, each.headers["snapstream.error"].decode()) for each in letters]
    assert Counter(found) == Counter(BAD_RECORDS.values())
    sent = {(each.partition, each.offset): each for each in system.read("entities")}
    for letter in letters:
        notes = {name.removeprefix("snapstream."): value.decode() for name, value in letter.headers.items()}
        source = sent[int(notes["partition"]), int(notes["offset"])]
        assert (source.value, source.timestamp, notes["topic"]) == (
            letter.value,
            int(notes["timestamp"]),
            system.topic("entities"),
        )
    causes = Counter(code for _, _, code in BAD_RECORDS.values())
    assert (
        Counter(json.loads(line)["error"] for line in system.run("tail", "dlq").stdout.splitlines()) == causes
    )
    assert json.loads(system.run("status", "--json").stdout)["refusals"] == causes
    assert worker.metric("snapstream_refusals_total", code="bad_index") == causes["bad_index"]

    again = len(bad) - causes["bad_key"]  # The replay mends those keys.
    assert system.run("dlq", "replay").stdout == f"{len(bad)} replayed.\n"
    system.drained()
    assert system.run("dlq", "replay").stdout == f"0 replayed; {again} left, as refused twice.\n"
    assert system.count("dlq") == len(bad) + again
    assert [each["id"] for each in system.er("home")].count("k") == causes["bad_key"]
    assert worker.alive


def test_a_replayed_record_cannot_undo_a_later_fix(system, live):
    system.start("worker")
    system.send(["a"], rows(1))
    notes = {"topic": system.topic("entities"), "timestamp": "5", "partition": "1", "offset": "2"}
    producer = system.raw_producer()
    producer.produce(
        system.topic("dlq"), entity(id="a"), b"a", headers={f"snapstream.{k}": v for k, v in notes.items()}
    )
    producer.flush()
    system.run("dlq", "replay")
    system.drained()
    replayed, fix = sorted(system.er("home"), key=lambda home: home["origin"])
    assert (replayed["origin"], fix["features"]) == ([5, 1, 2], rows(1).tobytes())


def test_a_flood_of_bad_records_leaves_a_short_log(system, live):
    worker = system.start("worker", "--log-format", "json").says("Routing with")
    system.send_raw(
        "entities",
        [(b"k", b"junk")] * 99_999 + [(b"k", b"?"), (b"k", entity())],
        **{"batch.num.messages": 50},
    )
    system.drained()
    assert (system.count("dlq"), system.count("lp")) == (100_000, 1)
    assert 0 < len([json.loads(line)["message"] for line in worker.log.splitlines()]) < 40


def test_every_codec_is_read_and_aborted_records_are_not_routed(system, live):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        records = [(name, entity(id=name)) for name in names(3000, codec)]
        system.send_raw("entities", records, **{"compression.type": codec, "linger.ms": 200})
    producer = system.raw_producer(**{"transactional.id": system.connection.prefix})
    producer.init_transactions(30)
    for kind in ("kept", "aborted", "also kept", "aborted last"):
        producer.begin_transaction()
        for name in names(20, kind):
            producer.produce(system.topic("entities"), entity(id=name), name)
        producer.flush()
        (producer.commit_transaction if "kept" in kind else producer.abort_transaction)(30)
    system.start("worker")
    system.drained()
    expected = (
        [name for codec in codecs for name in names(3000, codec)] + names(20, "kept") + names(20, "also kept")
    )
    assert sorted(each.key.decode() for each in system.stream("lp")) == sorted(expected)


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_header_name_that_is_not_utf_8_does_not_stop_its_partition(system, live, codec):
    producer = system.raw_producer(**{"compression.type": codec, "linger.ms": 200})
    for name, header in (("before", b"fine"), ("odd", b"\xff\xfe"), ("after", b"fine")):
        producer.produce(
            system.topic("entities"), entity(id=name), name, partition=0, headers=[(header, b"x")]
        )
    producer.flush()
    system.start("worker", "--compression", {"none": "lz4", "zstd": "zstd"}[codec])
    system.drained()
    assert sorted(each.key for each in system.stream("lp")) == [b"after", b"before", b"odd"]


def test_a_batch_that_would_unpack_past_the_memory_cap_goes_to_the_dlq(system, live):
    worker = system.start("worker")
    system.send(["before"], rows(1))
    system.drained()
    cap = psutil.Process(worker.pid).memory_info().vms + (150 << 20)
    resource.prlimit(worker.pid, resource.RLIMIT_AS, (cap, cap))
    roomy = {"compression.type": "zstd", "message.max.bytes": 10**9, "queue.buffering.max.kbytes": 10**6}
    system.send_raw("entities", [(b"after", bytes(300 << 20))], **roomy)
    system.send_raw("entities", [(b"after", entity(id="after"))])
    system.drained()
    [letter] = system.read("dlq")
    assert letter.headers["snapstream.error"] == b"too_large"
    assert sorted(each.key for each in system.stream("lp")) == [b"after", b"before"]


def test_plain_json_records_are_routed_and_matched_across_sources(system, record_model):
    system.publish(record_model)
    fields = people(20, seed=5)
    shouted = [{name.upper(): f"{text.upper()}!" for name, text in each.items()} for each in fields]
    system.start("worker")
    for source, records in (("a", fields), ("b", [*shouted, {"name": "?"}])):
        values = (json.dumps({"attrs": each, "source": source, "distinct": True}) for each in records)
        system.send_raw("entities", zip(names(21, source), values, strict=False))
        system.drained()
    homes = {each["id"]: (each["community"], each["features"]) for each in system.er("home")}
    assert [homes[name] for name in names(20, "b")] == [(home, None) for home in record_model.assign(fields)]
    assert system.read("dlq")[0].headers["snapstream.error"] == b"nothing_to_compare"
    assert json.loads(system.run("tail", "entities", "--limit", 1).stdout)["distinct"] is True

    system.run("match", "--idle-timeout", 1)
    results = [json.loads(each.value) for each in system.read("matches")]
    assert not [each for each in results for other in each["candidates"] if other["source"] == each["source"]]
    copies = {
        (each["id"], best["id"]) for each in results for best in each["candidates"] if best["score"] > 0.99
    }
    assert copies == set(zip(names(20, "b"), names(20, "a"), strict=True))
    for name in homes:
        parts = [each for each in results if each["id"] == name]
        assert sum(len(each["communities"]) for each in parts) == parts[0]["routes"]


def test_an_offset_that_retention_passed_is_reported(system, live):
    system.send(["a"] * 5, rows(5))
    [key] = [key for key, end in system.cluster.offsets("entities").items() if end]
    system.cluster.commit(system.connection.worker_group, {key: 1})
    [deletion] = system.admin.delete_records([confluent_kafka.TopicPartition(*key, 4)]).values()
    deletion.result()
    worker = system.start("worker").says("retention removed 3 records")
    system.drained()
    assert (worker.metric("snapstream_expired_records_total"), system.count("lp")) == (3, 1)


def test_a_worker_says_what_it_lacks_and_waits_for_a_model(kafka, tmp_path, stream_models):
    with System(kafka.address, tmp_path, partitions=0) as system:
        refused = system.run("worker", check=False)
        assert refused.returncode == 1
        assert "snapstream topics create" in refused.stderr
        assert "created" in system.run("topics", "create", "--partitions", 2).stdout
        assert "created" not in system.run("topics", "create").stdout

        worker = system.start("worker").says("Waiting for a model")
        assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
        assert (
            "choose another --metrics-port"
            in system.run("worker", "--metrics-port", worker.port, check=False).stderr
        )
        np.save(tmp_path / "new.npy", rows(7))
        system.run("send", tmp_path / "new.npy")
        stream_models[0].save(tmp_path / "model")
        assert "is live" in system.run("model", "publish", tmp_path / "model").stdout
        wait_for(lambda: system.count("lp") == 7, "the arrivals that waited")
        assert worker.get("/readyz")[0] == 200

        np.save(tmp_path / "narrow.npy", rows(1)[:, 1:])
        assert f"takes {WIDTH}" in system.run("send", tmp_path / "narrow.npy", check=False).stderr
        assert msgpack.unpackb(system.read("lp")[0].value)["attrs"] == {}
