"""Learning how much each field of a record counts, without labels.

Unweighted, communities form around what one source happens to fill in, or around a field of a few values, and
copies from two sources never meet.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from snapstream.model.featuriser import Featuriser
from snapstream.model.fields import Record, cells_of
from snapstream.model.parts import MAX_FIELDS, MAX_SOURCES
from snapstream.model.text import hash_trigrams, normalise

WIDTH = 16_384
UNSEEN_WEIGHT = 0.3
UNSHARED = 0.1
"""What is left of the weight of a field that no other source has."""
_LEAST_VARIETY = 0.02
_SAMPLE = 20_000
_SOURCES_COMPARED = 16
_FIELDS_COMPARED = 64
_COUNTERPART = 0.5  # Two fields that are this alike in their trigrams and length may be one under two names.


def learn_featuriser(
    records: Sequence[Record], sources: Sequence[str], ignored: tuple[str, ...]
) -> Featuriser:
    """A field's weight is its share of distinct values, and less as far as other sources lack it."""
    names, codes, sizes = np.unique(np.array(sources, object), return_inverse=True, return_counts=True)
    largest_first = np.argsort(-sizes, kind="stable")
    compared = largest_first[:_SOURCES_COMPARED]
    rng = np.random.default_rng(0)
    samples = (
        rng.permutation(np.flatnonzero(codes == code))[: _SAMPLE // len(compared)] for code in compared
    )
    profiles = [_SourceProfile([records[row] for row in rows.tolist()], ignored) for rows in samples]
    totals: dict[str, np.ndarray] = {}
    for own, profile in enumerate(profiles):
        others = [other for other in range(len(profiles)) if other != own]
        beside = [profile.weights_beside(profiles[other]) for other in others or [own]]
        weights = np.average(beside, axis=0, weights=np.sqrt(sizes[compared[others or [own]]]))
        for name, weight, filled in zip(profile.names, weights, profile.filled, strict=True):
            totals[name] = totals.get(name, 0) + np.array([weight * filled, filled])
    commonest = sorted(sorted(totals, key=lambda name: -totals[name][1])[:MAX_FIELDS])
    means = {name: round(float(totals[name][0] / totals[name][1]), 4) for name in commonest}
    return Featuriser(WIDTH, means, UNSEEN_WEIGHT, ignored, tuple(sorted(names[largest_first[:MAX_SOURCES]])))


class _SourceProfile:
    """What the fields of one source are like, the most often filled first."""

    def __init__(self, records: Sequence[Record], ignored: tuple[str, ...]) -> None:
        cells = cells_of(records, ignored)
        values: dict[str, list[str]] = {}
        for field, text in zip(cells.fields.tolist(), normalise(cells.texts), strict=True):
            if text:
                values.setdefault(cells.names[field], []).append(text)
        self.names = sorted(values, key=lambda name: (-len(values[name]), name))[:MAX_FIELDS]
        self.filled = np.array([len(values[name]) for name in self.names])
        self._variety = {
            name: max(len(set(each)) / len(each), _LEAST_VARIETY) for name, each in values.items()
        }
        self._values = values

    def weights_beside(self, other: "_SourceProfile") -> list[float]:
        """What each field is worth for finding a record in the other source."""
        theirs = {name: name for name in other.names} | self._renamed_in(other)
        return [
            min(self._variety[name], other._variety[theirs[name]])
            if name in theirs
            else UNSHARED * self._variety[name]
            for name in self.names
        ]

    def _renamed_in(self, other: "_SourceProfile") -> dict[str, str]:
        ours = [name for name in self.names if name not in other._values][:_FIELDS_COMPARED]
        theirs = [name for name in other.names if name not in self._values][:_FIELDS_COMPARED]
        renamed = {}
        if ours and theirs:
            (rows, lengths), (other_rows, other_lengths) = self._looks(ours), other._looks(theirs)
            ratios = lengths[:, None] / other_lengths
            alike = (rows @ other_rows.T).toarray() * np.minimum(ratios, 1 / ratios) ** 0.5
            for place, best in enumerate(alike.argmax(axis=1)):
                if alike[place, best] > _COUNTERPART and alike[:, best].argmax() == place:
                    renamed[ours[place]] = theirs[best]
        return renamed

    def _looks(self, names: list[str]) -> tuple[sparse.csr_array, np.ndarray]:
        """Each field's trigrams as a unit vector, and the mean length of its values."""
        samples = [self._values[name][:2000] for name in names]
        counts = hash_trigrams([" ".join(sample) for sample in samples], 1 << 18)
        totals = counts.sum(axis=1)
        return (counts / totals[:, None]).sqrt().tocsr(), totals / [len(sample) for sample in samples]
