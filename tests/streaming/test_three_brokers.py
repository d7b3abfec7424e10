"""What only a cluster shows: replicas, and leaders and coordinators that move."""

import json

import pytest
from confluent_kafka.admin import ConfigResource

from benchmarks.soak import Soak
from snapstream import Connection
from snapstream.brokers.apache import can_run, kafka_cluster
from snapstream.errors import SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.topics import TOPICS
from tests.support.needs import need
from tests.support.samples import rows
from tests.support.system import System, wait_for


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    need(can_run(), "real Kafka needs java and mvn")
    settings = {"unclean.leader.election.enable": "true", "broker.session.timeout.ms": "5000"}
    with kafka_cluster(tmp_path_factory.mktemp("cluster"), 3, settings) as running:
        yield running


@pytest.fixture
def system(brokers, tmp_path):
    with System(",".join(each.address for each in brokers), tmp_path, partitions=0) as made:
        wait_for(lambda: len(made.admin.list_topics(timeout=30).brokers) == 3, "three brokers")
        yield made


def test_topics_get_three_replicas_and_weaker_ones_are_reported(system):
    assert system.run("topics", "create", "--partitions", 1).stderr == ""
    described = system.admin.list_topics().topics
    assert {len(described[system.topic(name)].partitions[0].replicas) for name in TOPICS} == {3}
    [settings] = system.admin.describe_configs([ConfigResource("topic", system.topic("er"))]).values()
    values = [
        settings.result()[name].value for name in ("min.insync.replicas", "unclean.leader.election.enable")
    ]
    assert values == ["2", "false"]

    system.set_config("er", min_insync_replicas=1)
    [warning] = json.loads(system.run("status", "--json").stdout)["warnings"]
    assert "er has min.insync.replicas=1" in warning
    thin = system.run("topics", "create", "--prefix", "thin", "--replication", 1, "--partitions", 1)
    assert "thin.models has a replication factor of 1 on 3 brokers" in thin.stderr
    with Cluster(Connection(system.connection.broker, "thick")) as cluster, pytest.raises(SettingsError):
        cluster.create_topics(1, replication=4)


@pytest.mark.timeout(420)
def test_a_rollout_outlives_its_coordinator_and_loses_nothing(system, brokers, stream_models):
    system.cluster.create_topics(3)
    soak = Soak(system, brokers, stream_models, seed=0, roles=["trainer", "match"])
    system.workers(2)
    outcome = soak.run(rows(1000), 3000, [Soak.kill_coordinator_in_rollout], rate=200)
    assert (outcome.lost, outcome.misplaced, outcome.unmatched) == (0, 0, 0)
    # This admin client has known the coordinator since before it moved.
    assert len(system.cluster.members(system.connection.worker_group)) == 2
