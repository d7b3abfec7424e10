"""What all input records share: a MessagePack or JSON map, ids, and attrs."""

import re
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from snapstream.wire.limits import (
    MAX_ATTRS_BYTES,
    MAX_ATTRS_DEPTH,
    MAX_ID_BYTES,
    MAX_VALUE_BYTES,
    Cause,
    Refusal,
)

Message = TypeVar("Message")

MAP_MARKERS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
"""The bytes that a MessagePack map can start with."""

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, MemoryError)

pack = msgspec.msgpack.Encoder().encode

NO_ATTRS = msgspec.Raw(pack({}))
_NULLS = (msgspec.Raw(b"null"), msgspec.Raw(pack(None)))
unpack_attrs = msgspec.msgpack.Decoder(dict[str, Any]).decode
_parse_attrs = msgspec.json.Decoder(dict[str, Any]).decode
_NESTED = frozenset([dict, list])


class Parser(Generic[Message]):
    """Reads one type of message, and blames a fault on the field that it lies in."""

    def __init__(self, message: type[Message], causes: dict[str, Cause], otherwise: Cause) -> None:
        unpack, parse = msgspec.msgpack.Decoder(message).decode, msgspec.json.Decoder(message).decode
        self.decoders = [unpack if first in MAP_MARKERS else parse for first in range(256)]
        """By a value's first byte. They check no size, and their errors name no cause."""
        self._causes = causes
        self._otherwise = otherwise

    def parse(self, value: bytes) -> Message:
        if len(value) > MAX_VALUE_BYTES:
            raise Refusal(
                Cause.TOO_LARGE, f"The value has {len(value)} bytes; the limit is {MAX_VALUE_BYTES}."
            )
        try:
            return self.decoders[value[0] if value else 0](value)
        except UNREADABLE as error:
            raise self._explain(error, value) from None

    def _explain(self, error: Exception, value: bytes) -> Refusal:
        if isinstance(error, msgspec.ValidationError) and (
            field := re.search(r"`(?:\$\.)?(\w+)[^`]*`$", str(error))
        ):
            return Refusal(self._causes.get(field[1], self._otherwise), f"{error}.")
        if value.startswith(b"{") and re.search(rb"[\[, -](NaN|Infinity)[\], ]", value):
            return Refusal(Cause.NOT_FINITE, "The value holds NaN or infinity, which JSON does not allow.")
        return Refusal(Cause.UNDECODABLE, f"The value is not a MessagePack or JSON map: {error}.")


def id_bytes(name: str | int, what: str = "id") -> bytes:
    encoded = str(name).encode()
    if not 0 < len(encoded) <= MAX_ID_BYTES:
        raise id_refusal(encoded, what)
    return encoded


def id_refusal(encoded: bytes, what: str = "id") -> Refusal:
    if not encoded:
        return Refusal(Cause.NO_ID, f"The {what} is empty.")
    return Refusal(Cause.TOO_LARGE, f"The {what} has {len(encoded)} bytes; the limit is {MAX_ID_BYTES}.")


def id_from_key(key: bytes | None) -> str:
    if key is None:
        raise Refusal(Cause.NO_ID, "The record has neither an id nor a key.")
    try:
        return key.decode()
    except UnicodeDecodeError:
        raise Refusal(Cause.BAD_ID, "The key stands for the id, but is not UTF-8 text.") from None


def checked_attrs(attrs: msgspec.Raw, is_json: bool = False) -> tuple[msgspec.Raw, dict[str, Any]]:
    """The attrs as MessagePack and as a dict, once it is sure that every consumer can read them."""
    try:
        if is_json:
            fields = _parse_attrs(attrs)
            attrs = msgspec.Raw(pack(fields))
        if len(attrs) > MAX_ATTRS_BYTES:
            raise Refusal(
                Cause.TOO_LARGE, f"The attrs have {len(attrs)} bytes; the limit is {MAX_ATTRS_BYTES}."
            )
        if not is_json:
            fields = unpack_attrs(attrs)
    except (*UNREADABLE, OverflowError) as error:
        if attrs in _NULLS:
            return NO_ATTRS, {}
        raise Refusal(Cause.BAD_ATTRS, f"The attrs must be a map with text keys: {error}.") from None
    if not _NESTED.isdisjoint(map(type, fields.values())):
        _check_nesting(fields, 1)
    return attrs, fields


def _check_nesting(container: dict[Any, Any] | list[Any], depth: int) -> None:
    if depth > MAX_ATTRS_DEPTH:
        raise Refusal(Cause.TOO_LARGE, f"The attrs are nested more than {MAX_ATTRS_DEPTH} levels deep.")
    if isinstance(container, dict) and not all(type(key) is str for key in container):
        raise Refusal(Cause.BAD_ATTRS, "The attrs hold a map whose keys are not text.")
    for item in container.values() if isinstance(container, dict) else container:
        if type(item) in _NESTED:
            _check_nesting(item, depth + 1)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no MessagePack form")


_pack_plainly = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def pack_attrs(attrs: Mapping[str, Any] | None) -> msgspec.Raw:
    if not attrs:
        return NO_ATTRS
    try:
        return checked_attrs(msgspec.Raw(_pack_plainly(attrs)))[0]
    except (TypeError, OverflowError, RecursionError) as error:
        raise Refusal(Cause.BAD_ATTRS, f"The attrs cannot be sent: {error}.") from None
