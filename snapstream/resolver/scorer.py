"""A pair's log-odds as a sum: a prior, a term for each field, one for the whole records, and context."""

from functools import cached_property

import msgspec
import numpy as np

from snapstream.resolver.agreement import FEATURES, NUMBER_CONFLICT, ramps
from snapstream.resolver.evidence import Evidence

_WHOLE = slice(2, 13)
_CONTEXT = slice(13, 23)
_FIELDS = slice(23, None)
_CHUNK_PAIRS = 1 << 16


class Scorer(msgspec.Struct, frozen=True, dict=True):
    """`exclusive` scores pairs between sources without duplicates, where a record has one partner at most.

    A pair's `leads` (2 x pairs) are then how far it is ahead of each record's best other candidate. For any
    other pair they are the similarity at which each record's look-alikes are many.
    """

    exclusive: bool
    coefficients: np.ndarray
    series: list[str] = []  # The fields found to tell the members of a series apart.

    @classmethod
    def default(cls, exclusive: bool, fields: int) -> "Scorer":
        """Cautious weights for when there is nothing to learn from: only near copies match."""
        coefficients = np.zeros(_FIELDS.start + fields * FEATURES.shape[1])
        if exclusive:
            coefficients[: _WHOLE.stop] = 0, 2, 2, 2, 2, 4, 0, 0, 0, 0, 1, 4, 2
            coefficients[_FIELDS].reshape(fields, FEATURES.shape[1])[:, NUMBER_CONFLICT] = 4
        else:
            coefficients[: _WHOLE.stop] = 0, 5, 2, 2, 3, 6, 0, 0, 0, 0, 5, 4, 5
        return cls(exclusive, coefficients)

    @property
    def prior(self) -> float:
        return float(self.coefficients[0] - self.coefficients[1])

    @cached_property
    def field_terms(self) -> np.ndarray:
        """Fields x agreement patterns."""
        return self.coefficients[_FIELDS].reshape(-1, FEATURES.shape[1]).astype(np.float32) @ FEATURES.T

    def whole_term(self, evidence: Evidence) -> np.ndarray:
        return evidence.whole_features() @ self.coefficients[_WHOLE]

    def log_odds(self, evidence: Evidence, leads: np.ndarray) -> np.ndarray:
        total = np.full(len(evidence), self.prior)
        for start in range(0, len(evidence), _CHUNK_PAIRS):
            part = slice(start, start + _CHUNK_PAIRS)
            total[part] += self.whole_term(evidence[part])
            total[part] += self._context(evidence[part], leads[:, part]) @ self.coefficients[_CONTEXT]
        for terms, patterns in zip(self.field_terms, evidence.patterns, strict=True):
            total += terms[patterns]
        return total

    def features(self, evidence: Evidence, leads: np.ndarray) -> np.ndarray:
        """Pairs x coefficients. The prior has two, since none may be negative."""
        signs = np.tile(np.array([1, -1], np.float32), (len(evidence), 1))
        whole, context = evidence.whole_features(), self._context(evidence, leads)
        return np.hstack([signs, whole, context, evidence.field_features()])

    def _context(self, evidence: Evidence, leads: np.ndarray) -> np.ndarray:
        if self.exclusive:
            knots = [-0.3, -0.1, 0, 0.05, 0.15, 0.4]
            columns = [*ramps(leads.min(axis=0), knots), *ramps(leads.max(axis=0), knots)]
            zero = [1, 1, 1, 0, 0] * 2
        else:
            crowd = leads.max(axis=0)
            ahead = evidence.cosine - crowd
            shares = ramps(ahead / np.maximum(1 - crowd, 1e-6), [0, 0.3, 0.45, 0.6, 0.75, 0.9, 0.97, 1])
            columns, zero = [*ramps(ahead, [0, 0.15, 0.3, 0.6]), *shares], [1, 0, 0, 1, 1, 0, 0, 0, 0, 0]
        return np.array(columns, np.float32).T - np.array(zero, np.float32)
