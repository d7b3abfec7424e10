"""What an input record may hold, and why one is refused."""

from enum import StrEnum

from snapstream.errors import InputError

MAX_ID_BYTES = 1024
MAX_SOURCE_BYTES = 256
MAX_ATTRS_BYTES = 64 * 1024
MAX_ATTRS_DEPTH = 16
MAX_VALUE_BYTES = 900 * 1024
MAX_BATCH_BYTES = 1_000_000
"""The largest record batch that we write; it fits under Kafka's default `max.message.bytes`."""
MAX_UNPACKED_BYTES, MAX_UNPACKED_RECORDS = 32 << 20, 100_000
"""The most that one compressed batch may hold."""


class Cause(StrEnum):
    """The stable codes of the `snapstream.error` header."""

    UNDECODABLE = "undecodable"
    NO_ID = "no_id"
    BAD_ID = "bad_id"
    BAD_KEY = "bad_key"
    BAD_FEATURES = "bad_features"
    WRONG_WIDTH = "wrong_width"
    WRONG_SPACE = "wrong_space"
    NOT_FINITE = "not_finite"
    BAD_INDEX = "bad_index"
    BAD_ATTRS = "bad_attrs"
    BAD_SOURCE = "bad_source"
    NOTHING_TO_COMPARE = "nothing_to_compare"
    BAD_EDGE = "bad_edge"
    BAD_VERDICT = "bad_verdict"
    CONTRADICTION = "contradiction"
    TOO_LARGE = "too_large"


class Refusal(InputError):
    """A record that breaks the wire contract."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause

    def bare(self) -> "Refusal":
        """A copy without the tracebacks, whose frames would keep a whole batch alive."""
        return Refusal(self.cause, str(self))
