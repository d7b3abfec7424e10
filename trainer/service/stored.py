"""An entity as the store keeps it, and what kind of entities a store holds."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from snapstream.model import Model
from snapstream.model.rows import Rows
from snapstream.wire.er import ErRecord
from snapstream.wire.features import Features, to_matrix
from snapstream.wire.parsing import pack, unpack_attrs
from snapstream.wire.records import GRAPH_ORIGIN, pack_origin, unpack_origin

_GRAPH_ORIGIN = pack_origin(GRAPH_ORIGIN)
_unpack_features = msgspec.msgpack.Decoder(Features).decode


class Form(NamedTuple):
    """Vectors of this width or, without one, records."""

    width: int | None

    @classmethod
    def of(cls, taker: Any) -> "Form":
        """Of a model, or of its manifest."""
        return cls(None if taker.takes_records else taker.width)

    @property
    def takes_records(self) -> bool:
        return self.width is None

    def __str__(self) -> str:
        return "records" if self.takes_records else f"{self.width} features"


class Stored(NamedTuple):
    id: str
    origin: bytes
    features: bytes | None = None
    """None for a record: each model makes its own of the attrs."""
    attrs: bytes | None = None
    """None once it is deleted."""
    source: str = ""
    distinct: bool = False
    unlearnt: int | None = None
    """For a record that no model has learnt from: the number of the first refresh that can."""

    @property
    def stamp(self) -> bytes:
        """Tells versions apart. A graph folder's rows all have one origin, so there the content counts."""
        if self.origin != _GRAPH_ORIGIN or self.attrs is None:
            return self.origin
        rest = self.attrs + self.source.encode() + bytes(int(self.distinct))
        return self.origin + zlib.crc32(rest, zlib.crc32(self.features or b"")).to_bytes(4)

    def on_er(self, role: Any, community: int, confidence: float, model: str, routes: int = 0) -> bytes:
        attrs, origin = msgspec.Raw(self.attrs or b""), unpack_origin(self.origin)
        features: Any = self.features and msgspec.Raw(self.features)
        who = self.source, bool(self.distinct)
        return pack(
            ErRecord(self.id, role, community, confidence, model, attrs, origin, routes, *who, features)
        )


def fields_of(entities: Sequence[Stored]) -> list[dict[str, Any]]:
    return [unpack_attrs(entity.attrs or b"") for entity in entities]


def vectors_of(entities: Sequence[Stored], width: int) -> Rows:
    return to_matrix([_unpack_features(entity.features or b"") for entity in entities], width)


def features_of(entities: Sequence[Stored], model: Model) -> Rows:
    return model.featurise(fields_of(entities)) if model.takes_records else vectors_of(entities, model.width)
