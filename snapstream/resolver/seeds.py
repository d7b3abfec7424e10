"""The pairs that learning starts from, and those that it must not take for duplicates."""

from collections.abc import Sequence

import numpy as np

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.frequencies import FieldFrequencies

_LONG_TEXT = 100
_WHOLE_RECORD = 60  # A lone field of this length is no name: it has many words and numbers that may slip.
_TELLING = (PATTERNS.similarity > 0.7) & (PATTERNS.rarity > 2)


def seed_pairs(
    evidence: Evidence, fields: Sequence[FieldFrequencies], crowd: np.ndarray, ratio: float = 0.5
) -> np.ndarray:
    """Marks the pairs that stand out from their look-alikes, or agree in all that tells records apart.

    Standing out means a distance of at most `ratio` times that of the crowd.
    """
    seeds = np.zeros(len(evidence), bool)
    close = np.flatnonzero((evidence.cosine > 0.6) & (evidence.information > 8))
    pairs = evidence[close]
    ahead = 1 - pairs.cosine < ratio * (1 - np.maximum(crowd[pairs.a], crowd[pairs.b]))
    if not fields:
        # In a large entity the crowd is the entity itself, so other records' crowds must do.
        seeds[close] = ahead | (1 - pairs.cosine < ratio / 10 * (1 - np.quantile(crowd, 0.25)))
        return seeds
    stakes = _stakes(fields)[:, None] * PATTERNS.present[pairs.patterns]
    similarity = PATTERNS.similarity[pairs.patterns]
    against = (stakes * (similarity < 0.4)).sum(axis=0) / np.maximum(stakes.sum(axis=0), 1e-9)
    telling = _TELLING[pairs.patterns].sum(axis=0) >= min(2, len(fields))
    seeds[close] = (ahead & (against < 0.4)) | ((pairs.cosine > 0.7) & (against < 0.1) & telling)
    return seeds


def siblings(
    evidence: Evidence, fields: Sequence[FieldFrequencies], matches: np.ndarray, records: int
) -> np.ndarray:
    """Marks the pairs that are members of a series, such as models, years or episodes.

    Duplicates differ by slips and omissions, and mostly keep their numbers and the words of their name. Where
    most of the supposed `matches` do not, that difference is what tells things apart.
    """
    marked = np.zeros(len(evidence), bool)
    matched = evidence[matches]
    degrees = np.bincount(np.concatenate([matched.a, matched.b]))
    shares = 2 / (degrees[matched.a] + degrees[matched.b])
    longest = _LONG_TEXT if len(fields) > 1 else _WHOLE_RECORD
    short = np.array([field.length < longest and not len(field.measurements) for field in fields], bool)
    stakes = (_stakes(fields) * short)[:, None] * PATTERNS.present[matched.patterns]
    for place in np.flatnonzero(short).tolist():
        field, among, patterns = fields[place], matched.patterns[place], evidence.patterns[place]
        numbers = PATTERNS.number_conflict[among]
        if _is_row_key(field, fields, records):
            continue
        # A long number, such as a date, often has a slip. That must be far more common to mark a series.
        slips = PATTERNS.number_conflict & (PATTERNS.similarity > 0.78) & (field.coded and field.length >= 6)
        slipped, agreeing = shares @ slips[among], shares @ PATTERNS.numbers_agree[among]
        replaced = shares @ numbers - slipped
        if replaced + slipped / 3 > agreeing and not _is_incidental(place, matched.patterns[:, numbers]):
            marked |= (PATTERNS.number_conflict & (~slips | (slipped > agreeing)))[patterns]
        named = shares * (stakes[place] > 0.5 * stakes.sum(axis=0))
        reworded = named * PATTERNS.word_conflict[among]
        in_words = reworded @ ~numbers > 0.15 * reworded.sum()
        if named.sum() > shares.sum() / 4 and reworded.sum() > named.sum() / 3 + 1 and in_words:
            marked |= (PATTERNS.word_conflict | PATTERNS.number_added)[patterns]
    return marked


def _is_incidental(place: int, patterns: np.ndarray) -> bool:
    """A number such as a count of visits varies among records that agree in much else, and show slips."""
    others = np.delete(patterns, place, axis=0)
    numberless = ~(PATTERNS.number_conflict | PATTERNS.number_added)
    slipped = (numberless & ~PATTERNS.equal & (PATTERNS.similarity > 0.55) & (PATTERNS.contained > 0))[others]
    return bool(_TELLING[others].sum(axis=0).mean() >= 2.5 and slipped.any(axis=0).mean() > 0.2)


def _stakes(fields: Sequence[FieldFrequencies]) -> np.ndarray:
    """Roughly how much of a record's identity each field carries."""
    return np.array([np.log(field.different + 1) * min(field.length, 40) ** 0.5 for field in fields])


def _is_row_key(field: FieldFrequencies, fields: Sequence[FieldFrequencies], records: int) -> bool:
    """A key or a time of entry differs in every row, though other fields already tell most rows apart."""
    unique = field.different == field.filled >= max(0.95 * records, 20)
    others = [other for other in fields if other.different > records / 4 and other is not field]
    return unique and len(others) >= 1 and field.coded
