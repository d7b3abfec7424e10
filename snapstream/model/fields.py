"""Records as flat fields of text, whatever their values are."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from snapstream.errors import InputError
from snapstream.model.text import normalise

Record = Mapping[str, Any]

# What spreadsheets and data frames add to a number or a date: "5.0", "49.90", "2020-01-31 00:00:00".
_PADDED = re.compile(r"([-+]?\d+)(?:\.0+|(\.\d*[1-9])0+)|(\d{4}-\d\d-\d\d)[T ]00:00:00(?:\.0+)?")
_LONGEST_PADDED = 40
# How databases, spreadsheets and data frames write a missing value. "Nan" and "Null" are names.
_MISSING = frozenset(["", "NULL", "null", r"\N", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"])


class Cells(NamedTuple):
    """Each filled field of each record, in the records' order. The text is not normalised yet."""

    names: list[str]
    """The fields that were met."""
    rows: np.ndarray
    """Each cell's record."""
    fields: np.ndarray
    """Each cell's place in `names`."""
    texts: list[str]


def field_name(key: Any) -> str:
    """The name under which a field is known, whatever its case and Unicode form."""
    return unicodedata.normalize("NFKC", str(key)).casefold().strip()


def flatten(records: Collection[Record], ignore: Iterable[str] = ()) -> list[dict[str, str]]:
    """Each record as normalised text by field. Fields with nothing to compare are left out.

    >>> flatten([{"Name": "Zoë", "home": {"Zip": 501.0}, "tags": ["A", "b"], "note": None}])
    [{'name': 'zoe', 'home.zip': '501', 'tags': 'a b'}]
    """
    names, rows, fields, texts = cells_of(records, ignore)
    flat: list[dict[str, str]] = [{} for _ in range(len(records))]
    for row, field, text in zip(rows.tolist(), fields.tolist(), normalise(texts), strict=True):
        if text:
            flat[row][names[field]] = text
    return flat


def cells_of(records: Iterable[Record], ignore: Iterable[str] = ()) -> Cells:
    """Lists are joined, and a nested field is named "outer.inner". Ignoring "outer" ignores it too."""
    places = _Places(ignore)
    counts: list[int] = []
    fields: list[int] = []
    texts: list[str] = []
    for record in records:
        if type(record) is not dict and not isinstance(record, Mapping):
            raise InputError(f"A record must be a dict of fields, not a {type(record).__name__}; convert it.")
        flat: dict[int, str] = {}
        for key, value in record.items():
            place = places[key]
            if type(value) is str and place not in flat:
                if value not in _MISSING:
                    flat[place] = _unpadded(value) if value[-1] == "0" else value
            elif value is not None:
                _add(flat, places, place, value)
        flat.pop(_IGNORED, None)
        counts.append(len(flat))
        fields += flat
        texts += flat.values()
    return Cells(places.names, np.arange(len(counts)).repeat(counts), np.array(fields, np.intp), texts)


_IGNORED = -1


class _Places(dict[Any, int]):
    """For each key, the place of its field in `names`."""

    def __init__(self, ignore: Iterable[str]) -> None:
        self.names: list[str] = []
        self._ignored = tuple(field_name(name) + "." for name in ignore)
        self._by_name: dict[str, int] = {}

    def __missing__(self, key: Any) -> int:
        name = field_name(key)
        if name not in self._by_name and not (name + ".").startswith(self._ignored):
            self._by_name[name] = len(self.names)
            self.names.append(name)
        self[key] = self._by_name.get(name, _IGNORED)
        return self[key]


def _add(flat: dict[int, str], places: _Places, place: int, value: Any) -> None:
    if type(value) is int:
        text = str(value)
    elif isinstance(value, str | float):
        text = _scalar_text(value)
    elif value is None or place == _IGNORED:
        return
    elif isinstance(value, list | tuple | set | frozenset | np.ndarray):
        for item in sorted(value, key=str) if isinstance(value, set | frozenset) else value:
            _add(flat, places, place, item)
        return
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            _add(flat, places, places[f"{places.names[place]}.{key}"], inner)
        return
    else:
        text = _scalar_text(value)
    if text:
        flat[place] = f"{flat[place]} {text}" if place in flat else text


def _scalar_text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = value.isoformat() if isinstance(value, datetime) else str(value)
    if text in _MISSING:
        return ""
    return _unpadded(text) if text.endswith("0") else text


def _unpadded(text: str) -> str:
    found = len(text) <= _LONGEST_PADDED and _PADDED.fullmatch(text)
    return "".join(found.groups("")) if found else text
