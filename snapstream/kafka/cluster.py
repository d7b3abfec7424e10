"""Questions and orders to the cluster: topics, their settings, and consumer groups."""

import logging
import pkgutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, OffsetAndMetadata, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import IsolationLevel

from snapstream.closing import Closing
from snapstream.errors import BrokerError, SettingsError
from snapstream.kafka.connection import Connection
from snapstream.kafka.greeting import greet
from snapstream.kafka.options import kafka_python_options
from snapstream.kafka.topics import SAFE_REPLICAS, TOPICS, harmful_settings, replica_settings, weak_settings
from snapstream.wire.records import Offsets, Partition

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_PATIENCE_SECONDS = 30
_REQUEST_SECONDS = 10
_PASSING = (errors.KafkaTimeoutError, errors.UnknownBrokerIdError, errors.Cancelled)
"""Raised while a broker is away, though the library does not mark them as retriable."""


class GroupMember(NamedTuple):
    name: str
    host: str
    partitions: list[int]


class Cluster(Closing):
    """Topics are called by their short names here: `er`, not `snapstream.er`. For one thread at a time."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._options = kafka_python_options(connection) | {"reconnect_backoff_max_ms": 1000}
        self._admin: Any = None
        greet(connection)
        self._ask(lambda admin: None)

    def close(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

    @property
    def client_options(self) -> dict[str, Any]:
        """For another kafka-python client of this cluster."""
        return self._options | {"api_version": self._ask(lambda admin: admin.config["api_version"])}

    def create_topics(self, partitions: int, replication: int | None = None) -> list[str]:
        """Makes those that are missing, and returns their names."""
        brokers = self._count_brokers()
        replication = replication or min(brokers, SAFE_REPLICAS)
        if replication > brokers:
            raise SettingsError(
                f"The cluster has {brokers} brokers, too few for --replication {replication}."
            )
        missing = [name for name in TOPICS if not self._describe(name)["partitions"]]
        for name in missing:
            self._create(name, TOPICS[name].partitions or partitions, replication)
        self._ask(lambda admin: admin.wait_for_topics([self.connection.topic(name) for name in TOPICS]))
        self.require(*TOPICS)
        return missing

    def _create(self, name: str, partitions: int, replication: int) -> None:
        configs = TOPICS[name].settings | replica_settings(replication)
        request = {"num_partitions": partitions, "replication_factor": replication, "configs": configs}

        def create(admin: KafkaAdminClient) -> None:
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({self.connection.topic(name): request})

        self._ask(create)

    def require(self, *names: str) -> None:
        """Refuses to go on unless these topics exist, with settings that lose nothing."""
        for name, settings in self._settings(names).items():
            if harms := harmful_settings(name, settings):
                raise SettingsError(f"The topic {self.connection.topic(name)} has {', and '.join(harms)}.")

    def weaknesses(self, *names: str) -> list[str]:
        """A sentence for each of these topics that could lose records along with one broker."""
        brokers, found = self._count_brokers(), []
        for name, settings in self._settings(names).items():
            replicas = min(len(each["replica_nodes"]) for each in self._describe(name)["partitions"])
            if weak := weak_settings(replicas, brokers, settings):
                found.append(
                    f"The topic {self.connection.topic(name)} has {', and '.join(weak)}, so it can lose "
                    "records when a broker fails."
                )
        return found

    def _count_brokers(self) -> int:
        return len(self._ask(lambda admin: admin.describe_cluster())["brokers"])

    def _settings(self, names: tuple[str, ...]) -> dict[str, dict[str, str]]:
        topics = {name: self.partitions(name)[0].topic for name in names}
        resources = [ConfigResource("topic", topic) for topic in topics.values()]
        described = self._ask(lambda admin: admin.describe_configs(resources, config_filter="all"))["topic"]
        for topic in topics.values():
            if not described.get(topic):
                raise BrokerError(f"Cannot read the settings of {topic}; grant DescribeConfigs on it.")
        return {
            name: {setting: entry["value"] for setting, entry in described[topic].items() if entry["value"]}
            for name, topic in topics.items()
        }

    def exists(self, name: str) -> bool:
        return bool(self._describe(name)["partitions"])

    def partitions(self, name: str) -> list[Partition]:
        topic = self.connection.topic(name)
        count = len(self._describe(name)["partitions"])
        if not count:
            where = f"--broker {self.connection.broker} --prefix {self.connection.prefix}"
            raise SettingsError(f"The topic {topic} does not exist; run `snapstream topics create {where}`.")
        return [Partition(topic, number) for number in range(count)]

    def identity(self, name: str) -> str:
        """Differs between clusters and prefixes, and after a topic is made anew."""
        return f"{self.connection.topic(name)} {self._describe(name).get('topic_id')}"

    def _describe(self, name: str) -> dict[str, Any]:
        topic = self.connection.topic(name)
        [description] = self._ask(lambda admin: admin.describe_topics([topic]))
        if description["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise BrokerError(f"Kafka denies access to {topic}; grant this role its ACLs.")
        return description

    def offsets(self, name: str, spec: OffsetSpec = OffsetSpec.LATEST) -> Offsets:
        specs = {TopicPartition(*partition): spec for partition in self.partitions(name)}
        found = self._ask(lambda admin: admin.list_partition_offsets(specs, IsolationLevel.READ_COMMITTED))
        return {Partition(*partition): entry.offset for partition, entry in found.items()}

    def committed(self, group: str, name: str) -> dict[Partition, OffsetAndMetadata]:
        partitions = [TopicPartition(*partition) for partition in self.partitions(name)]
        found = self._ask(lambda admin: admin.list_group_offsets({group: partitions}))[group]
        return {Partition(*partition): entry for partition, entry in found.items() if entry.offset >= 0}

    def commit(self, group: str, offsets: Mapping[Partition, int], note: str = "") -> None:
        """For a group without members."""
        entries = {TopicPartition(*key): OffsetAndMetadata(at, note, -1) for key, at in offsets.items()}

        def commit(admin: KafkaAdminClient) -> None:
            for error in admin.alter_group_offsets(group, entries).values():
                if error is not errors.NoError:
                    raise error(f"the offsets of the group {group}")

        self._ask(commit)

    def groups_of(self, name: str) -> list[str]:
        """Those with offsets on that topic, among the groups that this client may describe."""
        groups = [each["group_id"] for each in self._ask(lambda admin: admin.list_groups())]
        partitions = [TopicPartition(*partition) for partition in self.partitions(name)]
        asked = dict.fromkeys(groups, partitions)
        found = self._ask(lambda admin: admin.list_group_offsets(asked)) if groups else {}
        return sorted(group for group in found if any(each.offset >= 0 for each in found[group].values()))

    def members(self, group: str) -> list[GroupMember]:
        def describe(admin: KafkaAdminClient) -> list[Any]:
            description = admin.describe_groups([group])[group]
            # The library returns this error as text, beside an empty list of members.
            if not (error := description["error"]) or errors.GroupIdNotFoundError.__name__ in error:
                return description["members"]
            denied = errors.GroupAuthorizationFailedError
            raise denied(group) if denied.__name__ in error else errors.NotCoordinatorError(error)

        return [
            GroupMember(
                member["member_id"], member["client_host"].lstrip("/"), _held(member["member_assignment"])
            )
            for member in self._ask(describe)
        ]

    def _ask(self, question: Callable[[KafkaAdminClient], Answer]) -> Answer:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                self._admin = self._admin or self._connect()
                return question(self._admin)
            except errors.KafkaError as error:
                # A client never forgets a group's coordinator, so only a new one finds it after a move.
                self.close()
                if not (error.retriable or isinstance(error, _PASSING)) or time.monotonic() > deadline:
                    raise BrokerError(f"Kafka refused a request: {error}.") from error
            time.sleep(0.2)

    def _connect(self) -> KafkaAdminClient:
        make = pkgutil.resolve_name(self.connection.admin_client)
        patience = _REQUEST_SECONDS * 1000
        return make(request_timeout_ms=patience, bootstrap_timeout_ms=patience, **self._options)


def _held(assignment: Any) -> list[int]:
    topics = assignment["assigned_partitions"] if assignment else []
    return sorted(number for topic in topics for number in topic["partitions"])
