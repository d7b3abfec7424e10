"""The keys and values of a followed topic: JSON, Kafka Connect's JSON with a schema, or Avro."""

import base64
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Protocol

import msgspec

from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.parsing import UNREADABLE

Schema = dict[str, Any]
"""In Kafka Connect's JSON form: a type's `name` and `parameters`, and a struct's `fields`."""

UNAVAILABLE = "__debezium_unavailable_value"
"""What Debezium writes for a long value that an update did not change."""

_AVRO_MAGIC = b"\0"
_EPOCH = datetime(1970, 1, 1)


class AvroDecoder(Protocol):
    def decode(self, data: bytes) -> tuple[Any, Schema]: ...


def decode_value(data: bytes, avro: AvroDecoder | None) -> Any:
    if data.startswith(_AVRO_MAGIC):
        if avro is None:
            raise Refusal(Cause.UNDECODABLE, "The value looks like Avro; give --schema-registry.")
        return _typed(*avro.decode(data))
    try:
        value = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
    except UNREADABLE as error:
        raise Refusal(Cause.UNDECODABLE, f"The value is neither JSON nor Avro: {error}.") from None
    if value is None:
        raise Refusal(
            Cause.UNDECODABLE, "The value is the text null; to delete, send a record without a value."
        )
    if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
        return _typed(value["payload"], value["schema"])
    return value


def decode_key(data: bytes | None, avro: AvroDecoder | None) -> Any:
    """None where there is none that can be read, since the value may hold the id."""
    if data is None:
        return None
    if data.startswith((b"{", b'"', _AVRO_MAGIC)):
        with suppress(Refusal):
            return decode_value(data, avro)
    with suppress(UnicodeDecodeError):
        if (text := data.decode()).isprintable():
            return text
    return None


def _typed(value: Any, schema: Schema | None) -> Any:
    try:
        return _converted(value, schema or {})
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Refusal(Cause.UNDECODABLE, f"The value does not fit its schema: {error!r}.") from None


def _converted(value: Any, schema: Schema) -> Any:
    """Dates and decimals as people write them, where Connect has counts of days and Base64."""
    if value is None or value == UNAVAILABLE:
        return value
    if convert := _LOGICAL_TYPES.get(schema.get("name", "")):
        # Avro's own logical types arrive converted.
        return value if isinstance(value, date | Decimal) else convert(value, schema)
    if isinstance(value, dict) and "fields" in schema:
        types = {field["field"]: field for field in schema["fields"]}
        return {name: _converted(inner, types.get(name, {})) for name, inner in value.items()}
    if isinstance(value, list) and "items" in schema:
        return [_converted(inner, schema["items"]) for inner in value]
    return value


def _decimal(unscaled: str | bytes | float, scale: str | int) -> Decimal | float:
    if isinstance(unscaled, int | float):  # With decimal.format=numeric.
        return unscaled
    digits = int.from_bytes(
        base64.b64decode(unscaled) if isinstance(unscaled, str) else unscaled, signed=True
    )
    return Decimal(f"{digits}E{-int(scale)}")


def _moment(microseconds: float) -> Callable[[Any, Schema], datetime | None]:
    def convert(count: int, schema: Schema) -> datetime | None:
        try:
            return _EPOCH + timedelta(microseconds=int(count) * microseconds)
        except OverflowError:  # PostgreSQL's infinity.
            return None

    return convert


_DAY = 86_400_000_000
_LOGICAL_TYPES: dict[str, Callable[[Any, Schema], Any]] = {
    "org.apache.kafka.connect.data.Decimal": lambda value, of: _decimal(value, of["parameters"]["scale"]),
    "org.apache.kafka.connect.data.Date": _moment(_DAY),
    "org.apache.kafka.connect.data.Timestamp": _moment(1000),
    "io.debezium.data.VariableScaleDecimal": lambda value, _: _decimal(value["value"], value["scale"]),
    "io.debezium.data.Json": lambda value, _: msgspec.json.decode(value),
    "io.debezium.time.Date": _moment(_DAY),
    "io.debezium.time.Timestamp": _moment(1000),
    "io.debezium.time.MicroTimestamp": _moment(1),
    "io.debezium.time.NanoTimestamp": _moment(0.001),
}
