"""The `verdicts` topic: a person's word on two records, as JSON or MessagePack."""

import msgspec

from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.parsing import Parser, id_bytes


class VerdictMessage(msgspec.Struct, gc=False):
    a: str | int
    b: str | int
    same: bool | None
    """None withdraws the verdict on these two. It has no default, so a misspelt name withdraws nothing."""


_parser = Parser(VerdictMessage, {}, Cause.BAD_VERDICT)


def encode_verdict(a: str | int, b: str | int, same: bool | None) -> tuple[bytes, bytes]:
    """Its key and its value."""
    if same is not None and not isinstance(same, bool):
        raise Refusal(Cause.BAD_VERDICT, f"A verdict is True, False, or None to withdraw it, not {same!r}.")
    first, second = _checked_ids(a, b)
    return first.encode(), msgspec.json.encode(VerdictMessage(first, second, same))


def decode_verdict(value: bytes | None) -> tuple[str, str, bool | None]:
    """The lesser id comes first."""
    if value is None:
        raise Refusal(Cause.BAD_VERDICT, 'The value is null; to withdraw a verdict, send "same": null.')
    message = _parser.parse(value)
    return *_checked_ids(message.a, message.b), message.same


def _checked_ids(a: str | int, b: str | int) -> tuple[str, str]:
    first, second = sorted(id_bytes(each).decode() for each in (a, b))
    if first == second:
        raise Refusal(Cause.BAD_VERDICT, f"A verdict needs two records, but both ids are {first!r:.100}.")
    return first, second
