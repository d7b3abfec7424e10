"""Output records as JSON lines, for people and for `jq`."""

import json
from typing import Any

import msgspec
import numpy as np

from snapstream.wire.dead_letters import read_notes
from snapstream.wire.er import Removal, decode_er
from snapstream.wire.features import INDEX, VALUE
from snapstream.wire.parsing import UNREADABLE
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
    if topic == "matches":
        return json.loads(record.value or b"")
    if isinstance(removal := record.value is None and decode_er(record, 0), Removal):
        return {"role": "removal", **msgspec.structs.asdict(removal)}
    fields = msgspec.msgpack.decode(record.value or b"", type=dict)
    for name in fields.keys() & {"features", "embedding"}:
        fields[name] = _numbers(fields[name])
    return fields


def _numbers(features: Any) -> Any:
    if isinstance(features, dict):
        return {
            "indices": np.frombuffer(features["indices"], INDEX).tolist(),
            "values": _numbers(features["values"]),
        }
    return features and list(map(float, np.frombuffer(features, VALUE).astype(str)))


def _preview(record: Record) -> dict[str, Any]:
    key, value = (
        part and part[:_PREVIEW_BYTES].decode(errors="backslashreplace")
        for part in (record.key, record.value)
    )
    return {"key": key, "value": value}
