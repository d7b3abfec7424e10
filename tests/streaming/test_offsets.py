"""A group never starts again from the beginning in silence."""

import logging
import time

import pytest
from confluent_kafka import TopicPartition

from snapstream import ErConsumer, LpConsumer, Producer
from snapstream.brokers.apache import ApacheKafka, can_run, free_port
from snapstream.errors import ModelError
from snapstream.operations.delay import consumer_delay
from snapstream.wire.er import ErRecord
from snapstream.wire.parsing import NO_ATTRS, pack
from tests.support.needs import need
from tests.support.proxy import failing_offset_fetches
from tests.support.samples import names, rows
from tests.support.system import System, wait_for

LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE, NOT_COORDINATOR = 14, 15, 16


def write_homes(system, ids, age=0):
    producer = system.raw_producer()
    for number, name in enumerate(ids):
        home = ErRecord(name, "home", 0, 1.0, "m", NO_ATTRS, (1, 0, number), features=rows(1).tobytes())
        stamp = int(1000 * (time.time() - age))
        producer.produce(system.topic("er"), pack(home), f"0:{name}", 0, timestamp=stamp)
    producer.flush()


def test_a_passing_error_of_the_coordinator_does_not_read_as_no_offsets(tmp_path, stream_models):
    need(can_run(), "real Kafka needs java and mvn")
    port, proxy_port = free_port(), free_port()
    advertised = {"advertised.listeners": f"PLAINTEXT://127.0.0.1:{proxy_port}"}
    with (
        failing_offset_fetches(proxy_port, port) as errors,
        ApacheKafka(tmp_path, port, advertised, frugal=True),
        System(f"127.0.0.1:{proxy_port}", tmp_path, partitions=1) as system,
    ):
        system.publish(stream_models[0])
        first = system.start("worker")
        system.send(names(5), rows(5))
        system.drained()
        assert first.stop() == 0
        assert "ERROR" not in first.log  # Though it was this broker's first group.
        system.cluster.commit("g", system.cluster.offsets("lp"))

        errors += [LOAD_IN_PROGRESS, NOT_COORDINATOR, COORDINATOR_NOT_AVAILABLE]
        system.start("worker")
        system.send(["new"], rows(1))
        system.drained()
        assert (errors, system.count("lp")) == ([], 6)

        errors += [LOAD_IN_PROGRESS, NOT_COORDINATOR, COORDINATOR_NOT_AVAILABLE]
        with LpConsumer("g", system.connection) as consumer:
            assert next(iter(consumer)).id == "new"
        assert errors == []


def test_a_fetch_that_could_not_be_handed_out_comes_again(system, stream_models):
    write_homes(system, names(5))
    with ErConsumer("g", system.connection, idle_timeout=1) as consumer:
        for _ in range(2):
            with pytest.raises(ModelError):
                list(consumer)
        assert system.lag("er", "g") == 5
        system.publish(stream_models[0])
        assert [each.id for each in consumer] == names(5)


def test_services_whose_offsets_are_gone_say_so_and_the_delay_does_not_clear(system, live):
    system.send(names(5), rows(5))
    first = [system.start("worker"), system.start("match")]
    system.drained()
    system.drained("er", system.connection.matcher_group)
    assert [(each.stop(), "ERROR" in each.log) for each in first] == [(0, False)] * 2
    groups = [system.connection.worker_group, system.connection.matcher_group]
    for deletion in system.admin.delete_consumer_groups(groups).values():
        deletion.result()

    age = time.time() - min(each.timestamp for each in system.stream("er")) / 1000
    assert consumer_delay(system.cluster, groups[1], "er") >= age
    for service in (worker := system.start("worker"), system.start("match")):
        service.says("has no offsets")
    assert worker.metric("snapstream_lost_offsets_total") == 1


def test_a_consumer_behind_compaction_or_without_offsets_is_told(system, live, caplog):
    system.set_config("er", min_compaction_lag_ms=1, max_compaction_lag_ms=500, segment_ms=100)
    write_homes(system, ["a"] * 10, age=8 * 86_400)

    def compacted():
        write_homes(system, ["closes the segment"])
        return sum(each.key == b"0:a" for each in system.stream("er")) == 1

    wait_for(compacted, "compaction")
    with caplog.at_level(logging.ERROR), ErConsumer("g", system.connection) as consumer:
        next(iter(consumer))
    assert "Compaction removed" in caplog.text
    assert "has no offset for" in caplog.text


def test_a_consumer_that_retention_has_passed_is_told_and_goes_on(system, live, caplog):
    system.start("worker")
    with Producer(system.connection) as producer:
        producer.send_many(["a"] * 5, rows(1).repeat(5, axis=0))
    system.drained()
    [key] = [key for key, end in system.cluster.offsets("lp").items() if end]
    system.cluster.commit("g", {key: 1})
    [deletion] = system.admin.delete_records([TopicPartition(*key, 4)]).values()
    deletion.result()
    with LpConsumer("g", system.connection) as consumer:
        assert next(iter(consumer)).offset == 4
    assert "retention removed 3 records" in caplog.text
