"""The model file: safetensors, with a JSON header that names its format. Nothing in a file is trusted."""

import json
import math
from operator import attrgetter
from typing import Annotated

import msgspec
import numpy as np
import safetensors.numpy
from scipy import sparse

from snapstream.errors import ModelError
from snapstream.model.featuriser import Featuriser
from snapstream.model.links import Links
from snapstream.model.made import Made
from snapstream.model.parts import (
    MAX_BYTES,
    MAX_COMMUNITIES,
    MAX_FIELDS,
    MAX_LAYER,
    MAX_RELATIONS,
    MAX_SOURCES,
    MAX_WIDTH,
    Parts,
    Profile,
)
from snapstream.model.projector import Projector
from snapstream.model.ranker import EVIDENCE, Ranker
from snapstream.model.scaling import LARGEST, Scaling

FORMAT = 2
"""Format 1 lacks the header's last three fields and the ranker, and is otherwise the same."""
_HEADER_KEY = "snapstream"  # One key only, since safetensors writes several in no fixed order.
_STORED_TYPES = {"F32": "<f4", "F16": "<f2", "I32": "<i4", "I64": "<i8"}
_WEIGHT = 1e6  # With weights up to this, no sum in the projector overflows.

# Each tensor's type, the names of its axes, and its least and greatest value.
_TENSORS: dict[str, tuple[type, tuple[str, ...], float, float]] = {
    "scaling.centre": (np.float32, ("width",), -LARGEST, LARGEST),
    "scaling.weight": (np.float32, ("width",), 0, LARGEST),
    "projector.first": (np.float32, ("width", "both"), -_WEIGHT, _WEIGHT),
    "projector.first_bias": (np.float32, ("both",), -_WEIGHT, _WEIGHT),
    "projector.second": (np.float32, ("hidden", "dimensions"), -_WEIGHT, _WEIGHT),
    "projector.centroids": (np.float32, ("dimensions", "communities"), -_WEIGHT, _WEIGHT),
    "projector.offsets": (np.float32, ("communities",), -_WEIGHT, _WEIGHT),
    "links.rates": (np.float32, ("communities", "kinds"), 0, 1e30),
    "links.background": (np.float32, ("kinds", "communities"), 0, 1e30),
    "links.table.data": (np.float32, ("entries",), 0, 1e30),
    "links.table.indices": (np.int32, ("entries",), 0, MAX_COMMUNITIES),
    "links.table.indptr": (np.int32, ("starts",), 0, MAX_BYTES),
    "profile.mean": (np.float32, ("width",), -2, 2),
    "profile.spread": (np.float32, ("moments",), 0, 4),
    "sizes": (np.int64, ("communities",), 0, 2**40),
}
_WITH_RANKER = _TENSORS | {
    "ranker.blends": (np.float32, ("blends", "evidence"), -_WEIGHT, _WEIGHT),
    "ranker.hidden": (np.float32, ("units", "evidence"), -_WEIGHT, _WEIGHT),
    "ranker.output": (np.float32, ("units",), -_WEIGHT, _WEIGHT),
    "ranker.unlinked": (np.float32, ("one",), 0, 1e30),
}


class _Stamp(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


_FieldWeight = Annotated[float, msgspec.Meta(ge=1e-6, le=1)]


class _Records(msgspec.Struct, forbid_unknown_fields=True):
    weights: Annotated[dict[str, _FieldWeight], msgspec.Meta(max_length=MAX_FIELDS)]
    unseen_weight: _FieldWeight
    ignored: tuple[str, ...]
    sources: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_SOURCES)]


class _Stored(msgspec.Struct):
    """Where safetensors says that a tensor lies."""

    dtype: str
    shape: tuple[Annotated[int, msgspec.Meta(ge=0, le=MAX_BYTES)], ...]
    data_offsets: tuple[int, int]


class _Header(_Stamp, forbid_unknown_fields=True):
    log: bool
    sampled: Annotated[int, msgspec.Meta(ge=1, le=2**40)]
    relations: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_RELATIONS)]
    columns: tuple[str, ...] | None
    records: _Records | None = None
    space: str | None = None
    made: Made | None = None


def encode(parts: Parts) -> bytes:
    records = msgspec.convert(parts.featuriser, _Records | None, from_attributes=True)
    header = _Header(
        FORMAT,
        parts.scaling.log,
        parts.profile.sampled,
        parts.relations,
        parts.columns,
        records,
        parts.space,
        parts.made,
    )
    tensors: dict[str, np.ndarray] = {
        name: np.ascontiguousarray(attrgetter(name)(parts), dtype)
        for name, (dtype, *_) in (_WITH_RANKER if parts.ranker else _TENSORS).items()
    }
    data = safetensors.numpy.save(tensors, {_HEADER_KEY: msgspec.json.encode(header).decode()})
    _check_size(data)
    return data


def decode(data: bytes) -> Parts:
    _check_size(data)
    header = _read_header(data)
    try:
        tensors = _view_tensors(data)
    except (KeyError, ValueError, msgspec.DecodeError) as error:
        raise _damaged("its tensors cannot be read") from error
    _check_axes(_measure_tensors(tensors), header)

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}

    table = _checked_table(len(tensors["sizes"]), **under("links.table."))
    width = len(tensors["scaling.weight"])
    return Parts(
        Scaling(header.log, **under("scaling.")),
        Projector(**under("projector.")),
        Links(tensors["links.rates"], table, tensors["links.background"]),
        Profile(sampled=header.sampled, **under("profile.")),
        tensors["sizes"],
        header.relations,
        header.columns,
        Featuriser(width, **msgspec.structs.asdict(header.records)) if header.records else None,
        header.space,
        header.made,
        Ranker(**under("ranker.")) if under("ranker.") else None,
    )


def _view_tensors(data: bytes) -> dict[str, np.ndarray]:
    """Read-only views of the bytes. The library's loader would copy them, and double a worker's memory."""
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:start])
    del entries["__metadata__"]
    stored = msgspec.convert(entries, dict[str, _Stored])
    tensors, end = {}, 0
    for name, entry in sorted(stored.items(), key=lambda item: item[1].data_offsets):
        count = min(math.prod(entry.shape), MAX_BYTES)
        tensor = np.frombuffer(data, _STORED_TYPES[entry.dtype], count, start + end).reshape(entry.shape)
        if entry.data_offsets != (end, end + tensor.nbytes):
            raise ValueError("The tensors overlap, or leave a gap.")
        tensors[name], end = np.require(tensor, requirements="A"), end + tensor.nbytes
    if start + end != len(data):
        raise ValueError("Bytes follow the last tensor.")
    return tensors


def _check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise ModelError(f"The model is over the limit of {MAX_BYTES >> 20} MiB; train a smaller one.")


def _read_header(data: bytes) -> _Header:
    try:
        # safetensors shows the metadata of files only, not of bytes.
        end = 8 + int.from_bytes(data[:8], "little")
        text = json.loads(data[8:end])["__metadata__"][_HEADER_KEY]
        found = msgspec.json.decode(text, type=_Stamp).format
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.DecodeError) as error:
        raise ModelError("This is not a snapstream model; give a file from `snapstream train`.") from error
    if found > FORMAT:
        raise ModelError(f"The model has the newer format {found}, not {FORMAT}; upgrade snapstream.")
    try:
        return msgspec.json.decode(text, type=_Header)
    except (msgspec.DecodeError, ValueError) as error:
        raise _damaged("its header is wrong") from error


def _measure_tensors(tensors: dict[str, np.ndarray]) -> dict[str, int]:
    """The length of each named axis, once all tensors are found to agree and to be in range."""
    listed = _WITH_RANKER if "ranker.blends" in tensors else _TENSORS
    if tensors.keys() != listed.keys():
        raise _damaged("it has other tensors than its format lists")
    lengths: dict[str, int] = {}
    for name, (dtype, axes, least, greatest) in listed.items():
        tensor = tensors[name]
        if tensor.dtype != dtype or tensor.ndim != len(axes):
            raise _damaged(f"{name} has the wrong type")
        if tensor.shape != tuple(map(lengths.setdefault, axes, tensor.shape)):
            raise _damaged(f"{name} has the wrong shape")
        if tensor.size and not least <= float(tensor.min()) <= float(tensor.max()) <= greatest:
            raise _damaged(f"{name} holds a value out of range")
    return lengths


def _check_axes(lengths: dict[str, int], header: _Header) -> None:
    limits = {
        "width": MAX_WIDTH,
        "hidden": MAX_LAYER,
        "dimensions": MAX_LAYER,
        "communities": MAX_COMMUNITIES,
    }
    for axis, limit in limits.items():
        least = 0 if axis == "hidden" else 1
        if not least <= lengths[axis] <= limit:
            raise _damaged(f"{axis} is {lengths[axis]}, outside {least} to {limit}")
    expected = {
        "both": lengths["hidden"] + lengths["dimensions"],
        "kinds": 2 * len(set(header.relations)),
        "starts": 2 * len(header.relations) * lengths["communities"] + 1,
        "moments": 3,
        "blends": lengths["kinds"] + 1,
        "evidence": len(EVIDENCE),
        "units": min(lengths.get("units", 0), MAX_LAYER),
        "one": 1,
    }
    if any(lengths.get(axis, length) != length for axis, length in expected.items()):
        raise _damaged("its tensors do not fit together")
    if header.columns is not None and not len(set(header.columns)) == len(header.columns) == lengths["width"]:
        raise _damaged("its columns do not name each feature once")


def _checked_table(
    communities: int, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> sparse.csr_array:
    in_order = indptr[0] == 0 and indptr[-1] == len(data) and (np.diff(indptr) >= 0).all()
    if not in_order or indices.max(initial=0) >= communities:
        raise _damaged("its link table points outside itself")
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, communities))


def _damaged(cause: str) -> ModelError:
    return ModelError(f"The model is damaged: {cause}; copy or train it again.")
