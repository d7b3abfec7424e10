"""A graph folder's `entities.jsonl`: on each line an entity as it is sent, without its features.

Unlike a table it keeps any attrs as they are, also those that are named id, source or distinct.
"""

from pathlib import Path
from typing import Any

import msgspec

from snapstream.errors import InputError

ENTITY_LINES = "entities.jsonl"


class EntityLine(msgspec.Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    id: str | int
    attrs: dict[str, Any] = {}
    source: str = ""
    distinct: bool = False


def read_entity_lines(path: Path) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The attrs, and the ids, sources and distinct as `Graph` takes them."""
    decode, entities = msgspec.json.Decoder(EntityLine).decode, []
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if not line.isspace():
                    entities.append(decode(line))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InputError(f"{path}, line {number}: {error}.") from None
    return [each.attrs for each in entities], {
        "ids": [each.id for each in entities],
        "sources": [each.source for each in entities],
        "distinct": [each.distinct for each in entities],
    }
