"""A record's fields as plain values, alike whichever file format or library they came from."""

import json
import math
from collections.abc import Mapping
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.wire.limits import MAX_ATTRS_DEPTH

Fields = dict[str, Any]

_PANDAS_MISSING = ("NAType", "NaTType")


def plain_fields(row: Mapping[Any, Any], depth: int = 1) -> Fields:
    """What JSON can hold, without the fields that are missing or empty."""
    return {str(name): kept for name, value in row.items() if (kept := plain_value(value, depth)) is not None}


def plain_value(value: Any, depth: int = 1) -> Any:
    """None for a value that is missing or empty."""
    if isinstance(value, str):
        return value.strip() or None
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if -(1 << 63) <= value < 1 << 63 else str(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        # Spreadsheets hold all numbers as floats, and so does pandas beside a missing value.
        return int(value) if value.is_integer() and abs(value) < 1 << 63 else float(value)
    if isinstance(value, Mapping | list | tuple):
        if depth >= MAX_ATTRS_DEPTH:
            raise InputError(f"a field is nested over {MAX_ATTRS_DEPTH} deep; flatten it")
        if isinstance(value, Mapping):
            return plain_fields(value, depth + 1) or None
        return [kept for each in value if (kept := plain_value(each, depth + 1)) is not None] or None
    return plain_value(_from_other_type(value), depth)


def _from_other_type(value: Any) -> Any:
    if type(value).__name__ in _PANDAS_MISSING:
        return None
    if isinstance(value, np.floating):
        return float(str(value))  # The digits that were meant: float32's 0.1 widens to 0.10000000149.
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Decimal):
        if not value.is_finite():
            return None
        return int(value) if value.adjusted() < 100 and value == int(value) else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def field_text(value: Any) -> str:
    """A value as a cell of a table."""
    if isinstance(value, str):
        return value
    value = plain_value(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def id_text(value: Any) -> str:
    """Empty for what cannot be an id."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping) and list(value) == ["$oid"]:  # As MongoDB exports its ids.
        return str(value["$oid"])
    value = None if isinstance(value, Mapping | list | tuple | bool) else plain_value(value)
    return "" if value is None else str(value)
