"""Questions and orders to the cluster: topics, their settings, and consumer groups."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from aiokafka import TopicPartition
from aiokafka.conn import create_conn
from kafka import KafkaAdminClient, OffsetAndMetadata, OffsetSpec
from kafka import TopicPartition as AdminPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import IsolationLevel

from snapstream.closing import Closing
from snapstream.errors import BrokerError, SettingsError
from snapstream.kafka import background
from snapstream.kafka.bulk.client import describes_configs
from snapstream.kafka.connection import Connection
from snapstream.kafka.options import aiokafka_options, kafka_python_options
from snapstream.kafka.topics import TOPICS, harmful_settings

Answer = TypeVar("Answer")

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 20
_EMBEDDED_API_VERSION = (2, 3)


class Member(NamedTuple):
    name: str
    host: str
    partitions: list[int]


class Cluster(Closing):
    """Topics are called by their short names here: `er`, not `snapstream.er`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.is_embedded = not background.finish(_greet(connection))
        """The embedded broker can neither describe nor create topics and groups."""
        with _explained():
            self._admin = KafkaAdminClient(
                api_version=_EMBEDDED_API_VERSION if self.is_embedded else None,
                request_timeout_ms=_PATIENCE_SECONDS * 1000,
                reconnect_backoff_max_ms=1000,
                **kafka_python_options(connection),
            )

    def close(self) -> None:
        self._admin.close()

    def create_topics(self, partitions: int) -> list[str]:
        """Makes those that are missing, and returns their names."""
        missing = [name for name in TOPICS if not self._describe(name)["partitions"]]
        for name in missing:
            topic = TOPICS[name]
            request = {"num_partitions": topic.partitions or partitions, "configs": topic.settings}
            with _explained(), suppress(kafka_errors.TopicAlreadyExistsError):
                self._admin.create_topics({self.connection.topic(name): request})
        with _explained():
            self._admin.wait_for_topics([self.connection.topic(name) for name in TOPICS])
        self.require(*TOPICS)
        return missing

    def require(self, *names: str) -> None:
        """Refuses to go on unless these topics exist, with settings that lose nothing."""
        for name in names:
            self.partitions(name)
        if self.is_embedded:
            return
        resources = [ConfigResource("topic", self.connection.topic(name)) for name in names]
        described = _patiently(lambda: self._admin.describe_configs(resources, config_filter="all"))["topic"]
        for name in names:
            topic = self.connection.topic(name)
            settings = {setting: entry["value"] for setting, entry in described[topic].items()}
            if not settings:
                raise BrokerError(f"Cannot read the settings of {topic}; grant DescribeConfigs on it.")
            if harms := harmful_settings(name, settings):
                raise SettingsError(f"The topic {topic} has {', and '.join(harms)}.")

    def partitions(self, name: str) -> list[TopicPartition]:
        topic = self.connection.topic(name)
        count = len(self._describe(name)["partitions"])
        if not count:
            where = f"--broker {self.connection.broker} --prefix {self.connection.prefix}"
            raise SettingsError(f"The topic {topic} does not exist; run `snapstream topics create {where}`.")
        return [TopicPartition(topic, number) for number in range(count)]

    def identity(self, name: str) -> str:
        """Differs between clusters and prefixes, and after a topic is made anew."""
        return f"{self.connection.topic(name)} {self._describe(name).get('topic_id')}"

    def _describe(self, name: str) -> dict[str, Any]:
        topic = self.connection.topic(name)
        [description] = _patiently(lambda: self._admin.describe_topics([topic]))
        if description["error_code"] == kafka_errors.TopicAuthorizationFailedError.errno:
            raise BrokerError(f"Kafka denies access to {topic}; grant this role its ACLs.")
        return description

    def offsets(self, name: str, spec: OffsetSpec = OffsetSpec.LATEST) -> dict[TopicPartition, int]:
        specs = {AdminPartition(*partition): spec for partition in self.partitions(name)}
        found = _patiently(lambda: self._admin.list_partition_offsets(specs, IsolationLevel.READ_COMMITTED))
        return {TopicPartition(*partition): entry.offset for partition, entry in found.items()}

    def committed(self, group: str, name: str) -> dict[TopicPartition, OffsetAndMetadata]:
        partitions = [AdminPartition(*partition) for partition in self.partitions(name)]
        found = _patiently(lambda: self._admin.list_group_offsets({group: partitions}))[group]
        return {TopicPartition(*partition): entry for partition, entry in found.items() if entry.offset >= 0}

    def commit(self, group: str, offsets: dict[TopicPartition, int]) -> None:
        entries = {AdminPartition(*key): OffsetAndMetadata(offset, "", -1) for key, offset in offsets.items()}
        for error in _patiently(lambda: self._admin.alter_group_offsets(group, entries)).values():
            if error is not kafka_errors.NoError:
                raise BrokerError(f"Kafka refused the offsets of the group {group}: {error.__name__}.")

    def members(self, group: str) -> list[Member]:
        if self.is_embedded:
            return []
        return [
            Member(member["member_id"], member["client_host"].lstrip("/"), _held(member["member_assignment"]))
            for member in _patiently(lambda: self._admin.describe_groups([group]))[group]["members"]
        ]


def _held(assignment: Any) -> list[int]:
    topics = assignment["assigned_partitions"] if assignment else []
    return sorted(number for topic in topics for number in topic["partitions"])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except kafka_errors.KafkaError as error:
        raise BrokerError(f"Kafka refused a request: {error}.") from error


def _patiently(ask: Callable[[], Answer]) -> Answer:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with _explained():
        while True:
            try:
                return ask()
            except kafka_errors.KafkaError as error:
                if not error.retriable or time.monotonic() > deadline:
                    raise
            time.sleep(0.2)


async def _greet(connection: Connection) -> bool:
    """Whether the broker is a full Kafka. The clients' own start-up would hide why a connection failed."""
    options = aiokafka_options(connection)
    for address in options.pop("bootstrap_servers"):
        host, port = address.rsplit(":", 1)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                greeted = await create_conn(host.strip("[]"), int(port), **options)
        except Exception as error:
            cause = str(error.__cause__ or error) or "no answer"
            continue
        greeted.close()
        return describes_configs(greeted)
    raise BrokerError(
        f"Cannot connect to Kafka at {connection.broker} over {connection.protocol} ({cause}); "
        "check that it runs (`make kafka` starts one), and check --broker and the security settings."
    )
