"""Avro in Confluent's framing, with its schemas from a schema registry."""

import json
from functools import lru_cache
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer

from snapstream.errors import BrokerError, SettingsError
from snapstream.operations.follow_formats import Schema
from snapstream.wire.limits import Cause, Refusal

_NO_SUCH_SCHEMA = (40400, 40403)
"""A wrong URL gives a plain 404, which says nothing about the record."""


class RegistryAvro:
    def __init__(self, client: SchemaRegistryClient) -> None:
        self._client = client
        self._deserialise = AvroDeserializer(client)
        self._schema = lru_cache(maxsize=1024)(self._fetch_schema)

    @classmethod
    def at(cls, url: str) -> "RegistryAvro":
        try:
            return cls(SchemaRegistryClient({"url": url, "timeout": 10}))
        except ValueError:  # Its message would show any password.
            raise SettingsError("--schema-registry must be an http:// or https:// URL.") from None

    def decode(self, data: bytes) -> tuple[Any, Schema]:
        number = int.from_bytes(data[1:5])
        if (schema := self._schema(number)) is None:
            raise Refusal(Cause.UNDECODABLE, f"The registry has no Avro schema with the id {number}.")
        try:
            return self._deserialise(data, None), schema
        except Exception as error:  # fastavro has no error type of its own for damaged data.
            raise Refusal(Cause.UNDECODABLE, f"The value does not fit schema {number}: {error!r}.") from None

    def _fetch_schema(self, number: int) -> Schema | None:
        """Asked apart from decoding, so that a registry's outage stops us and never fills the dlq."""
        try:
            found = self._client.get_schema(number)
            references: list[Any] = list(found.references or ())
            while references:  # The client keeps these for the deserialiser.
                reference = references.pop()
                referred = self._client.get_version(reference.subject, reference.version, True)
                references += referred.schema.references or ()
        except Exception as error:
            if isinstance(error, SchemaRegistryError) and error.error_code in _NO_SUCH_SCHEMA:
                return None
            raise BrokerError(
                f"Cannot get schema {number} from the schema registry ({error}); check --schema-registry."
            ) from None
        if found.schema_type not in (None, "AVRO"):
            return None
        return _as_connect_schema(json.loads(found.schema_str or "{}"), {})


def _as_connect_schema(avro: Any, named: dict[str, Schema]) -> Schema:
    """Connect's Avro converter keeps each logical type's name as `connect.name`."""
    if isinstance(avro, str):
        return named.get(avro.rpartition(".")[2], {})
    if isinstance(avro, list):
        branches = [branch for branch in avro if branch != "null"]
        return _as_connect_schema(branches[0], named) if len(branches) == 1 else {}
    schema = {"name": avro.get("connect.name", ""), "parameters": avro.get("connect.parameters")}
    if "items" in avro:
        schema["items"] = _as_connect_schema(avro["items"], named)
    if "fields" in avro:
        schema["fields"] = [
            _as_connect_schema(field["type"], named) | {"field": field["name"]} for field in avro["fields"]
        ]
        named[avro["name"].rpartition(".")[2]] = schema
    return schema
