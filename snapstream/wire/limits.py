"""What an input record may hold, and why one is refused."""

from enum import StrEnum

from snapstream.errors import InputError

MAX_ID_BYTES = 1024
MAX_ATTRS_BYTES = 64 * 1024
MAX_ATTRS_DEPTH = 16
MAX_VALUE_BYTES = 900 * 1024
MAX_BATCH_BYTES = 1_000_000
"""The largest record batch that we write; it fits under Kafka's default `max.message.bytes`."""


class Cause(StrEnum):
    """The stable codes of the `snapstream.error` header."""

    UNDECODABLE = "undecodable"
    NO_ID = "no_id"
    BAD_ID = "bad_id"
    BAD_FEATURES = "bad_features"
    WRONG_WIDTH = "wrong_width"
    NOT_FINITE = "not_finite"
    BAD_INDEX = "bad_index"
    BAD_ATTRS = "bad_attrs"
    BAD_EDGE = "bad_edge"
    TOO_LARGE = "too_large"


class Refusal(InputError):
    """A record that breaks the wire contract."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause

    def bare(self) -> "Refusal":
        """A copy without the tracebacks, whose frames would keep a whole batch alive."""
        return Refusal(self.cause, str(self))
