"""What a record of a followed topic means: which entities it writes or deletes, and with which edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from snapstream.errors import InputError
from snapstream.files.fields import Fields, id_text, plain_fields
from snapstream.operations.follow_formats import UNAVAILABLE
from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.parsing import id_bytes, pack_attrs

_FULL_ROWS = "have the database log whole rows (REPLICA IDENTITY FULL in PostgreSQL)"


@dataclass(frozen=True)
class FieldRoles:
    """Names may reach into nested fields, as in customer.id."""

    ids: Sequence[str] = ()
    """Empty: a change event's key; else the field named id; else the key."""
    kept: Sequence[str] = ()
    """Empty: all but the id and the edges."""
    edges: Mapping[str, str | None] = field(default_factory=dict)
    """For each field that holds ids of other records, their source."""
    source: str | None = None


class Change(NamedTuple):
    id: str
    fields: Fields | None
    """None deletes the entity."""
    edges: frozenset[tuple[str, str]] = frozenset()
    """Each relation and target."""


class ChangeReader:
    """Takes the decoded records of each partition in their order."""

    def __init__(self, roles: FieldRoles) -> None:
        self._roles = roles
        self._keys_are_ids = True
        self._last_deleted: dict[int, Any] = {}

    def read(self, partition: int, key: Any, value: Any) -> list[Change]:
        """Raises `Refusal` for a record that cannot be followed."""
        deleted_before = self._last_deleted.pop(partition, None)
        try:
            if value is None:
                # Debezium follows each delete with a tombstone, which may not hold the id.
                return [] if key is not None and key == deleted_before else [self._tombstone(key)]
            if not isinstance(value, dict):
                raise Refusal(
                    Cause.UNDECODABLE, f"The value is a {type(value).__name__}, not a map of fields."
                )
            if _is_change_event(value):
                changes = self._from_event(key, value)
            else:
                changes = [self._from_row(key, value)]
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(Cause.TOO_LARGE, f"In the record, {error}.") from None
        if changes[-1].fields is None:
            self._last_deleted[partition] = key
        return changes

    def _from_row(self, key: Any, row: Fields) -> Change:
        names = self._roles.ids or [name for name in row if name.lower() == "id"][:1] or _key_names(key)
        id = self._id(names, key, row)
        self._keys_are_ids &= isinstance(key, dict) or id == self._whole_id(id_text(key))
        if "__deleted" in row:  # Debezium's flattened form, which starts its own fields with __.
            if row["__deleted"] in ("true", True):
                return Change(id, None)
            row = {name: value for name, value in row.items() if not name.startswith("__")}
        return self._written(id, names, row)

    def _from_event(self, key: Any, event: Fields) -> list[Change]:
        operation, before, after = event["op"], event.get("before") or {}, event.get("after") or {}
        if operation == "t":
            raise Refusal(Cause.NO_ID, "A truncation does not say which rows it removed; delete them by id.")
        if (
            operation not in ("r", "c", "u", "d")
            or not isinstance(before, dict)
            or not isinstance(after, dict)
        ):
            raise Refusal(Cause.UNDECODABLE, f"The change event {operation!r:.20} holds no row of a table.")
        names = self._roles.ids or _key_names(key) or ["id"]
        keyed = set(names) <= set(_key_names(key))
        self._keys_are_ids &= keyed
        # By default PostgreSQL logs only the key of an old row, and Debezium fills in "" or 0 for the rest.
        whole_before = any(value for name, value in before.items() if name not in _key_names(key))
        if operation == "d":
            if not (keyed or whole_before):
                raise Refusal(Cause.NO_ID, f"The delete does not hold the id; {_FULL_ROWS}.")
            return [Change(self._id(names, key, {} if keyed else before), None)]
        if whole_before:
            after = {
                name: before.get(name) if value == UNAVAILABLE else value for name, value in after.items()
            }
        written = self._written(self._id(names, key, after), names, after)
        if whole_before and not keyed and all(id_text(_find(before, name)) for name in names):
            old_id = self._id(names, key, before)
            return [written] if old_id == written.id else [Change(old_id, None), written]
        return [written]

    def _tombstone(self, key: Any) -> Change:
        if isinstance(key, dict):
            return Change(self._id(self._roles.ids or (["id"] if "id" in key else list(key)), key, {}), None)
        if not self._keys_are_ids:
            raise Refusal(Cause.NO_ID, "The value is null, but this topic's keys are not its records' ids.")
        return Change(self._id([], key, {}), None)

    def _id(self, names: Sequence[str], key: Any, row: Fields) -> str:
        """From these fields of the row or else of the key; without names, the key itself."""
        parts = [id_text(_find(row, name)) or id_text(_find(key, name)) for name in names] or [id_text(key)]
        if not all(parts):
            wanted = ", ".join(names) or "a key or a field named id"
            raise Refusal(Cause.NO_ID, f"The record lacks its id ({wanted}); name the id's field with --id.")
        if len(parts) > 1:
            parts = [part.replace("%", "%25").replace(":", "%3A") for part in parts]
        return id_bytes(self._whole_id(":".join(parts))).decode()

    def _whole_id(self, id: str) -> str:
        return f"{self._roles.source}/{id}" if self._roles.source else id

    def _written(self, id: str, id_names: Sequence[str], row: Fields) -> Change:
        roles = self._roles
        if roles.kept:
            fields = {name: _find(row, name) for name in roles.kept}
        else:
            # The parts of a compound key, such as a name and a birthday, still describe the record.
            fields = _without(row, [*roles.edges, *(id_names if len(id_names) == 1 else ())])
        targets = {name: _find(row, name) for name in roles.edges}
        for name, value in (fields | targets).items():
            if value in (UNAVAILABLE, [UNAVAILABLE]):
                raise Refusal(Cause.BAD_ATTRS, f"The update lacks the long value of {name!r}; {_FULL_ROWS}.")
        fields = plain_fields(fields)
        pack_attrs(fields)
        edges = [(name, target) for name, value in targets.items() for target in self._targets(name, value)]
        return Change(id, fields, frozenset(edges))

    def _targets(self, name: str, value: Any) -> list[str]:
        values = [each for each in (value if isinstance(value, list) else [value]) if each not in (None, "")]
        ids = list(map(id_text, values))
        if not all(ids):
            raise Refusal(Cause.BAD_EDGE, f"The field {name!r} must hold an id, or a list of ids.")
        source = self._roles.edges[name]
        return [id_bytes(f"{source}/{id}" if source else id, "edge's target").decode() for id in ids]


def _is_change_event(value: Fields) -> bool:
    return "op" in value and ("after" in value or "before" in value)


def _key_names(key: Any) -> list[str]:
    return list(key) if isinstance(key, dict) else []


def _find(row: Any, name: str) -> Any:
    if not isinstance(row, dict):
        return None
    if name in row or "." not in name:
        return row.get(name)
    outer, _, inner = name.partition(".")
    return _find(row.get(outer), inner)


def _without(row: Fields, names: Sequence[str]) -> Fields:
    kept = {name: value for name, value in row.items() if name not in names}
    for outer, _, inner in (name.partition(".") for name in names):
        if inner and isinstance(kept.get(outer), dict):
            kept[outer] = _without(kept[outer], [inner])
    return kept
