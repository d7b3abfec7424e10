"""Members of a series, such as models, years or episodes, look alike and are not duplicates.

Duplicates differ by slips and omissions, and mostly keep their numbers and the words of their name. Where
most supposed matches do not, that difference is what tells things apart.
"""

import re
from collections.abc import Sequence

import numpy as np

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.frequencies import FieldFrequencies
from snapstream.resolver.seeds import TELLING, stakes_of

_LONG_TEXT = 100
_WHOLE_RECORD = 60  # A lone field of this length is no name: it has many words and numbers that may slip.
_KEY_NAME = re.compile(r"(id|key|row|index|time|stamp|_at|^at)$|created|updated|modified|^unnamed")


class Series:
    """`barred` marks the pairs found to be of a series so far, and `names` holds the fields that show it."""

    def __init__(self, evidence: Evidence, fields: Sequence[FieldFrequencies], records: int) -> None:
        self._evidence, self._fields, self._records = evidence, fields, records
        self.barred = np.zeros(len(evidence), bool)
        self.names: set[str] = set()

    def sift(self, supposed: np.ndarray) -> np.ndarray:
        """Looks for series among the pairs marked as matches, and leaves those marked that are of none."""
        fields, matched = self._fields, self._evidence[np.flatnonzero(supposed)]
        degrees = np.bincount(np.concatenate([matched.a, matched.b]))
        shares = 2 / (degrees[matched.a] + degrees[matched.b])
        longest = _LONG_TEXT if len(fields) > 1 else _WHOLE_RECORD
        short = np.array([field.length < longest and not len(field.measurements) for field in fields], bool)
        stakes = (stakes_of(fields) * short)[:, None] * PATTERNS.present[matched.patterns]
        whole = stakes.sum(axis=0)
        for place in np.flatnonzero(short).tolist():
            if self._is_row_key(fields[place]):
                continue
            named = stakes[place] > whole / 2
            barring = _by_number(fields[place], place, matched.patterns, shares)
            barring |= _by_word(matched.patterns[place], shares * named, shares.sum())
            if barring.any():
                self.barred |= barring[self._evidence.patterns[place]]
                self.names.add(fields[place].name)
        return supposed & ~self.barred

    def _is_row_key(self, field: FieldFrequencies) -> bool:
        """A key or a time of entry differs in every row, though other fields already tell most rows apart."""
        unique = field.coded and field.different == field.filled >= max(0.95 * self._records, 20)
        varied = sum(other.different > self._records / 4 for other in self._fields if other is not field)
        return unique and varied >= (1 if _KEY_NAME.search(field.name) else 3)


def _by_number(field: FieldFrequencies, place: int, patterns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Marks the agreement patterns to bar, if the field's numbers mostly differ."""
    among = patterns[place]
    conflicts = PATTERNS.number_conflict[among]
    # A long number, such as a date, often has a slip. That must be far more common to mark a series.
    slips = PATTERNS.number_conflict & (PATTERNS.similarity > 0.78) & (field.coded and field.length >= 6)
    slipped, agreeing = shares @ slips[among], shares @ PATTERNS.numbers_agree[among]
    mostly = shares @ conflicts - slipped * 2 / 3 > agreeing
    if not mostly or _is_incidental(np.delete(patterns[:, conflicts], place, axis=0)):
        return np.zeros(len(slips), bool)
    return PATTERNS.number_conflict & (~slips | (slipped > agreeing))


def _is_incidental(others: np.ndarray) -> bool:
    """A number such as a count of visits varies among records that plainly are the same.

    They agree in several other fields, and either have slips there or share two rare numbers.
    """
    numberless = ~(PATTERNS.number_conflict | PATTERNS.number_added)
    slips = numberless & ~PATTERNS.equal & (PATTERNS.similarity > 0.55) & (PATTERNS.contained > 0)
    numbers = (TELLING & PATTERNS.numbers_agree)[others].sum(axis=0)
    plain = slips[others].any(axis=0).mean() > 0.2 or np.median(numbers) >= 2
    return bool(TELLING[others].sum(axis=0).mean() >= 2.5 and plain)


def _by_word(among: np.ndarray, shares: np.ndarray, total: float) -> np.ndarray:
    """The same for words. `shares` leaves out the pairs in which this is not the main field."""
    reworded = shares * PATTERNS.word_conflict[among]
    in_words = reworded @ ~PATTERNS.number_conflict[among] > 0.15 * reworded.sum()
    often = shares.sum() > total / 4 and reworded.sum() > shares.sum() / 3 + 1
    return (PATTERNS.word_conflict | PATTERNS.number_added) & (often and in_words)
