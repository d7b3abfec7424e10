"""Records as JSON lines, for people and for `jq`."""

import json
from typing import Any

import msgspec
import numpy as np

from snapstream.wire.dead_letters import read_notes
from snapstream.wire.er import Removal, decode_er
from snapstream.wire.features import INDEX, VALUE
from snapstream.wire.parsing import MAP_MARKERS, UNREADABLE
from snapstream.wire.records import Record

_PREVIEW_BYTES = 200


def json_line(topic: str, record: Record) -> str:
    try:
        fields = _fields(topic, record)
    except (*UNREADABLE, ValueError, TypeError, KeyError):
        fields = {"unreadable": True, **_preview(record)}
    # The standard library's encoder escapes all that a terminal could take for a command.
    return json.dumps(msgspec.to_builtins(fields, enc_hook=repr))


def _fields(topic: str, record: Record) -> Any:
    if topic == "dlq":
        return read_notes(record.headers) | _preview(record)
    if record.value is None:
        if isinstance(removal := decode_er(record, 0) if topic == "er" else None, Removal):
            return {"role": "removal", **msgspec.structs.asdict(removal)}
        return {"id": (record.key or b"").decode(), "deleted": True}
    codec = msgspec.msgpack if record.value and record.value[0] in MAP_MARKERS else msgspec.json
    fields = codec.decode(record.value, type=dict)
    if topic == "entities" and fields.get("id") is None:
        fields["id"] = record.key and record.key.decode()
    for name in fields.keys() & {"features", "embedding"}:
        fields[name] = _numbers(fields[name])
    return fields


def _numbers(features: Any, kind: np.dtype = VALUE) -> Any:
    if isinstance(features, dict):
        return features | {
            "indices": _numbers(features["indices"], INDEX),
            "values": _numbers(features["values"]),
        }
    if not isinstance(features, bytes):
        return features
    numbers = np.frombuffer(features, kind)
    return numbers.tolist() if kind == INDEX else list(map(float, numbers.astype(str)))


def _preview(record: Record) -> dict[str, Any]:
    key, value = (
        part and part[:_PREVIEW_BYTES].decode(errors="backslashreplace")
        for part in (record.key, record.value)
    )
    return {"key": key, "value": value}
