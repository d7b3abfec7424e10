"""The topics' contract as an AsyncAPI document, made from the types that read and write them.

python -m snapstream.wire.asyncapi > docs/asyncapi.yaml
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from snapstream.wire.edges import Edge
from snapstream.wire.entities import Entity
from snapstream.wire.er import ErRecord
from snapstream.wire.features import Sparse
from snapstream.wire.links import EntityLinks, Link
from snapstream.wire.lp import LpRecord, Target
from snapstream.wire.matches import Candidate, Matches
from snapstream.wire.resolved import Resolved, ResolvedMatch
from snapstream.wire.verdicts import VerdictMessage

_JSON, _MESSAGEPACK = "application/json", "application/msgpack"


class TopicContract(NamedTuple):
    value: type
    content_type: str
    is_input: bool
    key: str
    description: str
    null_value: str = ""
    """What a record without a value means, where there are any."""


CHANNELS = {
    "entities": TopicContract(
        Entity,
        _JSON,
        True,
        "The id.",
        "Records or vectors, as JSON or MessagePack. Sending an id again updates it.",
        "Deletes the entity.",
    ),
    "edges": TopicContract(
        Edge, _JSON, True, "The source's id.", "Edges and their deletes, as JSON or MessagePack."
    ),
    "verdicts": TopicContract(
        VerdictMessage, _JSON, True, "Any.", "A person's word on whether two records are the same thing."
    ),
    "resolved": TopicContract(
        Resolved, _JSON, False, "The id.", "Each record's entity. Compacted.", "The record was deleted."
    ),
    "links": TopicContract(
        EntityLinks,
        _JSON,
        False,
        "The id.",
        "Each arrival's likeliest links. Compacted.",
    ),
    "matches": TopicContract(Matches, _JSON, False, "The id.", "Each arrival's most alike known entities."),
    "er": TopicContract(
        ErRecord,
        _MESSAGEPACK,
        False,
        "The community and the id; see wire.md.",
        "Each community's members, and the arrivals to compare with them. Compacted.",
        "The entity has left this community.",
    ),
    "lp": TopicContract(
        LpRecord, _MESSAGEPACK, False, "The id.", "Each arrival's embedding, and where its partners may live."
    ),
}
_PARTS = (Sparse, Link, Target, Candidate, ResolvedMatch)


def document() -> dict[str, Any]:
    values = [channel.value for channel in CHANNELS.values()]
    payloads, schemas = msgspec.json.schema_components(
        list(map(_with_plain_attrs, values)), ref_template="#/components/schemas/{name}"
    )
    for struct in (*values, *_PARTS):
        fields = schemas[struct.__name__]["properties"]
        if "origin" in fields:
            fields["origin"] = _ORIGIN
        for name, description in _field_descriptions(struct):
            fields[name] = fields[name] | {"description": description}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "snapstream",
            "version": "1",
            "description": "Made by `python -m snapstream.wire.asyncapi`. wire.md has the rules and limits. "
            "Base64 text stands for MessagePack's binary type. Readers must ignore unknown fields.",
        },
        "channels": {
            name: _channel(name, channel, payload)
            for (name, channel), payload in zip(CHANNELS.items(), payloads, strict=True)
        },
        "operations": {
            name: {
                "action": "receive" if channel.is_input else "send",
                "channel": {"$ref": f"#/channels/{name}"},
            }
            for name, channel in CHANNELS.items()
        },
        "components": {"schemas": schemas},
    }


# AsyncAPI takes JSON Schema's draft 7, which lacks the prefixItems that msgspec writes for a tuple.
_ORIGIN = {
    "type": "array",
    "items": {"type": "integer"},
    "minItems": 3,
    "maxItems": 3,
    "description": "The timestamp, partition and offset on `entities`. The greater is the newer version.",
}


def _with_plain_attrs(struct: type) -> type:
    """We pass attrs on undecoded, as a type that has no schema."""
    for field in msgspec.structs.fields(struct):
        if field.type is msgspec.Raw:
            attrs: Any = (
                (field.name, dict[str, Any]) if field.required else (field.name, dict[str, Any] | None, None)
            )
            return msgspec.defstruct(
                struct.__name__, [attrs], bases=(struct,), namespace={"__doc__": struct.__doc__}
            )
    return struct


def _channel(name: str, channel: TopicContract, payload: dict[str, Any]) -> dict[str, Any]:
    key = {"kafka": {"key": {"type": "string", "description": channel.key}}}
    messages = {"value": {"contentType": channel.content_type, "payload": payload, "bindings": key}}
    if channel.null_value:
        messages["tombstone"] = {"summary": channel.null_value, "payload": {"type": "null"}, "bindings": key}
    return {
        "address": f"{{prefix}}.{name}",
        "description": channel.description,
        "parameters": {"prefix": {"default": "snapstream"}},
        "messages": messages,
    }


def _field_descriptions(struct: type) -> Iterator[tuple[str, str]]:
    """Python drops the strings that stand under fields, so they are read from the source."""
    [definition] = ast.parse(inspect.getsource(struct)).body
    assert isinstance(definition, ast.ClassDef)
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(description))):
                yield name, " ".join(description.split())


def as_yaml() -> bytes:
    # Through JSON, so that a shared part is written out and not as a YAML alias.
    return msgspec.yaml.encode(msgspec.json.decode(msgspec.json.encode(document())))


if __name__ == "__main__":
    sys.stdout.buffer.write(as_yaml())
