"""A resolution in a few lines, from which a person can judge it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from snapstream.resolver.arrivals import contest_of
from snapstream.resolver.explanation import compared_values, shortened
from snapstream.resolver.record import ScoredPair, SourceRecord
from snapstream.resolver.resolution import Resolution
from snapstream.resolver.weights import Weights

_SIZES = {"1": 1, "2": 2, "3 to 5": 3, "6 to 20": 6, "21 to 100": 21, "over 100": 101}
_SAMPLE = 300
_SHOWN = 3


class FieldWeight(NamedTuple):
    """A field's mean term of the log-odds, over the pairs that both fill it in."""

    name: str
    in_matches: float
    in_others: float


def field_weights(
    weights: Weights, matches: Sequence[tuple[SourceRecord, SourceRecord]]
) -> list[FieldWeight]:
    """From some matches, and the pairs made by exchanging their partners. The most telling come first."""
    mixed = [
        (a, b) for (a, _), (_, b) in zip(matches, [*matches[1:], *matches[:1]], strict=True) if a is not b
    ]
    if not mixed:
        return []
    means = []
    for pairs in (list(matches), mixed):
        contest = contest_of(weights, pairs, {})[1]
        patterns = contest.evidence.patterns
        terms = [
            np.take_along_axis(each.field_terms, patterns, 1)
            for each in (weights.exclusive, weights.duplicates)
        ]
        means.append(
            np.where(contest.exclusive, *terms).sum(axis=1) / np.maximum((patterns > 0).sum(axis=1), 1)
        )
    names = [field.name for field in weights.frequencies.fields]
    found = map(FieldWeight, names, means[0].tolist(), means[1].tolist())
    return sorted(found, key=lambda field: field.in_others - field.in_matches)


def summary(resolution: Resolution, records: Mapping[str, SourceRecord], threshold: float) -> str:
    ids, entity = resolution.ids, resolution.entity
    sizes = np.bincount(entity)
    sizes = sizes[sizes > 0]
    counts = np.bincount(np.digitize(sizes, list(_SIZES.values())) - 1, minlength=len(_SIZES))
    lines = [
        f"Records   {len(ids):,}, of which {sizes[sizes > 1].sum():,} have a match",
        f"Entities  {len(sizes):,}; the largest has {sizes.max(initial=0):,} records",
        "Sizes     " + "; ".join(f"{name}: {n:,}" for name, n in zip(_SIZES, counts, strict=True) if n),
    ]
    matched = np.flatnonzero(entity[resolution.a] == entity[resolution.b])
    probability = expit(resolution.log_odds)
    doubtful = np.abs(probability - threshold) < 0.2
    lines.append(f"Unsure    {doubtful.sum():,} pairs are within 0.2 of the threshold, {threshold}")
    if series := ", ".join(map(shortened, resolution.weights.duplicates.series)):
        lines.append(
            f"Series    most look-alikes differ in {series}, so that keeps them apart; else ignore the field"
        )
    for source, names in resolution.weights.frequencies.aliases.items():
        lines += [
            f"Compared  {shortened(name)} of {source} with {shortened(alias)}"
            for name, alias in names.items()
        ]

    sample = np.random.default_rng(0).permutation(matched)[:_SAMPLE].tolist()
    pairs = [ScoredPair(ids[resolution.a[k]], ids[resolution.b[k]], resolution.log_odds[k]) for k in sample]
    fields = field_weights(resolution.weights, [(records[pair.a], records[pair.b]) for pair in pairs])
    if any(field.in_matches or field.in_others for field in fields):
        width = max(len(shortened(field.name)) for field in fields) + 2
        lines += ["", "Each field's mean weight, as log-odds", f"  {'':{width}}in a match  in another pair"]
        lines += [f"  {shortened(name):{width}}{same:+10.1f}  {other:+15.1f}" for name, same, other in fields]

    order = [field.name for field in fields]
    sure = [pair for pair in pairs if pair.probability >= 0.9]
    unsure = [pair for pair in resolution.questions if abs(pair.probability - threshold) < 0.4]
    for title, shown in (("Sure pairs", sure[:_SHOWN]), ("Unsure pairs", unsure[:_SHOWN])):
        lines += ["", title] if shown else []
        for pair in shown:
            width = max(len(shortened(pair.a)), len(shortened(pair.b)))
            for mark, id in ((f"{pair.probability:.2f}", pair.a), ("", pair.b)):
                text = _in_a_line(records[id], resolution.weights, order)
                lines.append(f"  {mark:4}  {shortened(id):{width}}  {text}".rstrip())
    return "\n".join(lines)


def _in_a_line(record: SourceRecord, weights: Weights, order: list[str]) -> str:
    values = compared_values(record, weights)
    names = [name for name in dict.fromkeys([*order, *values]) if name in values]
    return shortened(" | ".join(shortened(values[name], 64) for name in names), 100)
