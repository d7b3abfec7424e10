"""All that is learnt from a set of records, and that scoring further pairs needs."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from snapstream.errors import ModelError
from snapstream.resolver.frequencies import Frequencies
from snapstream.resolver.scorer import Scorer

_FORMAT = b"snapstream weights 1\n"


class Weights(msgspec.Struct, frozen=True):
    frequencies: Frequencies
    duplicates: Scorer
    exclusive: Scorer
    sources: dict[str, bool] = {}  # Whether each is taken to hold few duplicates of its own, or none.

    @classmethod
    def untrained(cls, ignore: Iterable[str] = ()) -> "Weights":
        """Cautious weights for the first records of a stream."""
        return cls(Frequencies(ignore=list(ignore)), Scorer.default(False, 0), Scorer.default(True, 0))

    def to_bytes(self) -> bytes:
        return _FORMAT + msgspec.msgpack.encode(self, enc_hook=_from_array)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Weights":
        """Raises ModelError for another release's weights. They can be learnt again from the records."""
        if not stored.startswith(_FORMAT):
            raise ModelError("These weights are from another release; resolve the records again.")
        return msgspec.msgpack.decode(stored[len(_FORMAT) :], type=cls, dec_hook=_to_array)


def _from_array(array: np.ndarray) -> tuple[str, bytes]:
    return array.dtype.str, array.tobytes()


def _to_array(_: type, stored: Any) -> np.ndarray:
    return np.frombuffer(stored[1], stored[0])
