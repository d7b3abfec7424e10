"""What the templates draw, worked out as plain values: they alone write HTML, and escape all text."""

import re
import time
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from scipy.special import logit

from snapstream.resolver.service.views import RecordView, Why

_WORD = re.compile(r"(\w+)")
_LONGEST_VALUE, _MOST_FIELDS = 1000, 200
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))

Marked = list[tuple[str, bool]]
"""Pieces of a value, each with whether another record lacks it."""


def side_by_side(records: list[RecordView]) -> list[tuple[str, list[Marked]]]:
    """For each field, each record's value. A word is marked unless all who fill the field in have it."""
    rows = []
    for name in list(dict.fromkeys(name for each in records for name in each.fields))[:_MOST_FIELDS]:
        values = [_shortened(each.fields.get(name, "")) for each in records]
        words = [set(map(str.casefold, _WORD.findall(each))) for each in values if each]
        shared = set.intersection(*words) if words else set()
        rows.append((name, [_marked(each, shared) for each in values]))
    return rows


def _shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"


def _marked(value: str, shared: set[str]) -> Marked:
    pieces = _WORD.split(value)
    marks = [place % 2 == 1 and text.casefold() not in shared for place, text in enumerate(pieces)]
    for gap in range(2, len(pieces) - 1, 2):
        marks[gap] = marks[gap - 1] and marks[gap + 1]
    runs = groupby(zip(pieces, marks, strict=True), itemgetter(1))
    return [(text, mark) for mark, run in runs if (text := "".join(map(itemgetter(0), run)))]


class Bar(NamedTuple):
    """`left` and `width` are in per cent of the chart."""

    label: str
    note: str
    weight: float
    left: float
    width: float


class Waterfall(NamedTuple):
    steps: list[Bar]
    total: Bar
    zero: float
    threshold: float


def waterfall(why: Why) -> Waterfall:
    ends = list(accumulate((each.log_odds for each in why.terms), initial=0.0))
    threshold = float(logit(why.threshold))
    low, high = min(*ends, threshold) - 0.5, max(*ends, threshold) + 0.5

    def at(value: float) -> float:
        return round(100 * (value - low) / (high - low), 2)

    def bar(label: str, note: str, start: float, end: float) -> Bar:
        return Bar(label, note, end - start, at(min(start, end)), max(abs(at(end) - at(start)), 0.4))

    steps = [bar(each.name, each.note, *ends[place : place + 2]) for place, each in enumerate(why.terms)]
    return Waterfall(steps, bar("total", "", 0, ends[-1]), at(0), at(threshold))


def percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def ago(moment: float) -> str:
    for seconds, unit in _UNITS:
        if (count := int((time.time() - moment) // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"
