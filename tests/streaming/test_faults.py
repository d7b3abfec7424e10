"""Nothing is lost, and the worker recovers by itself or exits with the cause."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from unittest.mock import Mock

import psutil
import pytest
from confluent_kafka.admin import NewPartitions
from kafka.errors import IncompatibleBrokerVersion

from snapstream import Connection
from snapstream.brokers.apache import free_port
from snapstream.brokers.embedded import EmbeddedAdmin, EmbeddedBroker
from snapstream.errors import BrokerError, SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.topics import harmful_settings
from tests.support.samples import names, rows
from tests.support.system import wait_for


def repeats_with_none_lost(system, sent):
    system.drained()
    lp = Counter(each.key.decode() for each in system.stream("lp"))
    homes = {each.key.decode().partition(":")[2] for each in system.stream("er")} - {""}
    assert lp.keys() == homes == set(sent)
    return lp.total() - len(lp)


def routing(system):
    before = system.count("lp")
    wait_for(lambda: system.count("lp") > before, "more output")


def test_sigkill_in_mid_stream_loses_nothing(system, live):
    sent = names(150_000)
    system.send(sent, rows(len(sent)))
    for pause in random.Random(0).sample([0, 0.05, 0.3], 2):
        worker = system.start("worker", "--er-budget", 0)
        routing(system)
        time.sleep(pause)
        worker.kill()
        assert system.lag() > 0
    system.start("worker", "--er-budget", 0)
    repeats_with_none_lost(system, sent)


def test_scaling_past_the_partition_count_and_back_with_sigterm_repeats_nothing(system, live):
    workers = [system.start("worker")]
    with system.load() as sent:
        routing(system)
        for count in (4, 5):
            workers += [system.start("worker") for _ in range(count - len(workers))]
            system.workers(count)
            routing(system)
        wait_for(lambda: any("Holding partitions []" in each.log for each in workers), "a spare worker")
        assert [worker.get("/healthz")[0] for worker in workers] == [200] * 5
        for worker in workers[:4]:
            assert worker.stop() == 0
        system.workers(1)
        routing(system)
    assert repeats_with_none_lost(system, sent) == 0


def test_a_worker_frozen_past_its_session_has_its_commit_refused_and_rejoins(system, live):
    frozen, other = system.start("worker"), system.start("worker")
    system.workers(2)
    with system.load() as sent:
        wait_for(lambda: frozen.metric("snapstream_records_in_total"), "work for both")
        frozen.signal(signal.SIGSTOP)
        system.workers(1)
        frozen.signal(signal.SIGCONT)
        system.workers(2)
        assert frozen.metric("snapstream_commit_failures_total") > 0
        assert other.stop() == 0
        routing(system)
    repeats_with_none_lost(system, sent)


def test_a_broker_restart_is_outlived(system, live, kafka):
    worker = system.start("worker")
    with system.load() as sent:
        routing(system)
        kafka.stop()
        kafka.start()
        routing(system)
    repeats_with_none_lost(system, sent)
    assert worker.alive


def test_with_the_broker_frozen_memory_is_bounded_health_fails_and_the_worker_gives_up_or_resumes(
    system, live, kafka
):
    sent = names(200_000)
    patient = system.start("worker", "--er-budget", 0)
    hasty = system.start("worker", "--er-budget", 0, "--stall-timeout", 6)
    system.workers(2)
    wait_for(lambda: all(each.get("/readyz")[0] == 200 for each in (patient, hasty)), "both to be ready")
    for worker in (patient, hasty):
        worker.signal(signal.SIGSTOP)
    system.send(sent, rows(len(sent)))
    for worker in (patient, hasty):
        worker.signal(signal.SIGCONT)
    wait_for(lambda: hasty.metric("snapstream_records_in_total"), "the first batch")
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: hasty.get("/healthz")[0] == 503, "health to fail")
        assert hasty.exit_status() == 1
        assert psutil.Process(patient.pid).memory_info().rss < 300e6
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    assert "Kafka has not" in hasty.log
    repeats_with_none_lost(system, sent)
    assert patient.alive


def test_a_send_that_the_topic_refuses_stops_the_worker_before_it_commits(system, live):
    worker = system.start("worker").says("Routing with")
    system.set_config("lp", max_message_bytes=2000)
    system.send(["big"], rows(1), [{"text": "x" * 5000}])
    assert worker.exit_status() == 1
    assert f"{system.topic('lp')}: [Error 10] MessageSizeTooLarge" in worker.log
    assert system.lag() == 1
    assert "max.message.bytes=2000" in system.run("worker", check=False).stderr
    system.set_config("lp", max_message_bytes=1048588)
    system.start("worker")
    repeats_with_none_lost(system, ["big"])


def test_more_er_partitions_are_refused_where_no_trainer_can_move_the_members(system, live):
    worker = system.start("worker").says("Routing with")
    system.admin.create_partitions([NewPartitions(system.topic("er"), 6)])[system.topic("er")].result()
    assert worker.exit_status() == 1
    assert "has 6 partitions, but its communities were placed on 4" in worker.log


def test_a_setting_that_the_broker_does_not_report_is_named_but_stops_nothing(caplog):
    assert harmful_settings("er", {"cleanup.policy": "compact", "max.message.bytes": "1048588"}) == []
    assert "does not report min.compaction.lag.ms" in caplog.text


def test_a_broker_that_cannot_describe_its_topics_is_not_taken_for_the_embedded_one():
    with EmbeddedBroker() as broker:
        connection = broker.create_topics("quirks", 1)
        with Cluster(connection) as cluster:
            cluster.require("er")
        with (
            Cluster(replace(connection, admin_client="tests.streaming.test_faults:undescribing")) as cluster,
            pytest.raises(BrokerError),
        ):
            cluster.require("er")


def undescribing(**options):
    admin = EmbeddedAdmin(**options)
    admin.describe_configs = Mock(side_effect=IncompatibleBrokerVersion("no DescribeConfigs"))
    return admin


def test_make_kafka_keeps_its_data(tmp_path):
    port = free_port()
    identities = []
    for _ in range(2):
        command = [sys.executable, "-m", "snapstream.brokers.apache"]
        env = os.environ | {"KAFKA_PORT": str(port), "KAFKA_DATA": ""}
        with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as broker:
            try:
                assert b"with its data in" in broker.stdout.readline()
                with Cluster(Connection(f"127.0.0.1:{port}")) as cluster:
                    cluster.create_topics(1)
                    identities.append(cluster.identity("er"))
            finally:
                broker.terminate()
    assert identities[0] == identities[1]


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("er", "cleanup.policy", "compact,delete"),
        ("er", "min.compaction.lag.ms", "0"),
        ("models", "cleanup.policy", "delete"),
        ("edges", "retention.ms", "604800000"),
        ("resolved", "cleanup.policy", "delete"),
        ("entities", "message.timestamp.type", "CreateTime"),
    ],
)
def test_a_topic_setting_that_would_lose_data_is_named(system, name, setting, value):
    system.set_config(name, **{setting: value})
    with pytest.raises(SettingsError, match=f"{name} has {setting}={value}, so"):
        system.cluster.create_topics(4)
