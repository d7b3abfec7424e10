"""What the resolver decides about, and what it decides."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from scipy.special import expit

THRESHOLD = 0.5


class SourceRecord(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A record or, where `vector` is given, a vector, whose fields are then not compared."""

    id: str
    source: str = ""
    distinct: bool = False  # Its source holds no duplicate of its own.
    fields: Mapping[str, Any] = {}
    vector: np.ndarray | None = None
    indices: np.ndarray | None = None  # The columns of a sparse vector's values.

    def content(self) -> bytes:
        """Equal for records that say the very same thing, and empty for one that says nothing."""
        if self.vector is None:
            if not self.fields:
                return b""
            try:
                return msgspec.msgpack.encode(self.fields, order="sorted", enc_hook=str)
            except (TypeError, ValueError, OverflowError):  # Such as an integer of 20 digits.
                return ascii(sorted(self.fields.items(), key=ascii)).encode()
        columns = b"" if self.indices is None else np.asarray(self.indices, np.int32).tobytes()
        return np.asarray(self.vector, np.float32).tobytes() + columns


class ScoredPair(msgspec.Struct, frozen=True, gc=False):
    """Two records' ids, the lesser first, and the natural logarithm of the odds that they are the same."""

    a: str
    b: str
    log_odds: float

    @property
    def probability(self) -> float:
        return float(expit(self.log_odds))


class Verdict(msgspec.Struct, frozen=True, gc=False):
    """A person's answer on two records. It wins over any score."""

    a: str
    b: str
    same: bool
