"""librdkafka's mock cluster, in this process: a broker for the demo and quick tests, and nothing else.

It keeps about 5 MB a partition and silently drops the rest, and it never compacts.
"""

import ctypes
from dataclasses import fields
from typing import Any, Self

from confluent_kafka import cimpl
from kafka import KafkaAdminClient

from snapstream.errors import BrokerError
from snapstream.kafka.connection import Connection
from snapstream.kafka.topics import TOPICS

_MODEL_PARTITIONS = 64
"""Chunks are spread over these, which gives a model room."""

_PRODUCER = 0
_pointer, _text, _int = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int


def _call(name: str, result: Any, *arguments: Any) -> Any:
    """The Python binding has no calls for the mock cluster, but the library that it loads has."""
    function = getattr(ctypes.CDLL(cimpl.__file__), f"rd_kafka_{name}")
    function.restype = result
    return function(*arguments)


class EmbeddedAdmin(KafkaAdminClient):
    """Answers for the embedded broker, which can describe neither its version, its topics nor its groups."""

    def __init__(self, **options: Any) -> None:
        super().__init__(api_version=(2, 3), **options)

    def describe_configs(self, resources: list[Any], **_: Any) -> dict[str, Any]:
        def as_created(topic: str) -> dict[str, Any]:
            settings = TOPICS[topic.rpartition(".")[2]].settings
            return {name: {"value": value} for name, value in settings.items()}

        return {"topic": {each.name: as_created(each.name) for each in resources}}

    def list_groups(self, **_: Any) -> list[Any]:
        return []

    def describe_groups(self, groups: list[str], **_: Any) -> dict[str, Any]:
        return {group: {"error": None, "members": []} for group in groups}


class EmbeddedBroker:
    def __enter__(self) -> Self:
        settings = _pointer(_call("conf_new", _pointer))
        _call("conf_set", _int, settings, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._client = _pointer(_call("new", _pointer, _PRODUCER, settings, None, ctypes.c_size_t(0)))
        self._cluster = _pointer(_call("mock_cluster_new", _pointer, self._client, 1))
        if not self._cluster:
            raise BrokerError("The embedded broker could not listen on 127.0.0.1.")
        _call("mock_group_initial_rebalance_delay_ms", None, self._cluster, 0)
        self.address: str = _call("mock_cluster_bootstraps", _text, self._cluster).decode()
        return self

    def __exit__(self, *_: object) -> None:
        _call("mock_cluster_destroy", None, self._cluster)
        _call("destroy", None, self._client)

    def create_topics(self, prefix: str, partitions: int) -> Connection:
        """It cannot make topics on a client's request, so this takes the place of `topics create`."""
        unsecured = {setting.name: "" for setting in fields(Connection)}
        own = {"broker": self.address, "prefix": prefix, "admin_client": f"{__name__}:EmbeddedAdmin"}
        connection = Connection(**unsecured | own)
        for name, topic in TOPICS.items():
            count = _MODEL_PARTITIONS if name == "models" else topic.partitions or partitions
            _call("mock_topic_create", _int, self._cluster, connection.topic(name).encode(), count, 1)
        return connection
