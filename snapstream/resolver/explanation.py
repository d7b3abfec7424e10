"""Why two records have their probability."""

from collections.abc import Mapping

import msgspec
from scipy.special import expit

from snapstream.model.fields import cells_of
from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.arrivals import contest_of
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.weights import Weights


class Term(msgspec.Struct, frozen=True):
    """`kind` is "prior", "field", "record" (the whole records) or "context" (their other candidates)."""

    kind: str
    name: str
    log_odds: float
    note: str = ""
    a: str | None = None  # A field's two values.
    b: str | None = None


class Explanation(msgspec.Struct, frozen=True):
    """The terms add up to `log_odds`."""

    a: str
    b: str
    log_odds: float
    probability: float
    terms: list[Term]

    def __str__(self) -> str:
        width = max(len(term.name) for term in self.terms)
        lines = [f"{self.a} and {self.b} are the same with probability {self.probability:.3f}."]
        for term in self.terms:
            values = f": {shortened(term.a)} | {shortened(term.b)}" if term.kind == "field" else ""
            lines.append(f"{term.log_odds:+7.2f}  {term.name:{width}}  {term.note}{values}")
        return "\n".join([*lines, f"{self.log_odds:+7.2f}  in all, as log-odds"])


def explain(
    weights: Weights,
    a: SourceRecord,
    b: SourceRecord,
    contexts: Mapping[str, bytes],
    log_odds: float | None = None,
) -> Explanation:
    """Of any two records. Give `log_odds` if they were scored, since their context may have changed since."""
    contest = contest_of(weights, [(a, b)], contexts)[1]
    evidence, scorer = contest.evidence, weights.exclusive if contest.exclusive[0] else weights.duplicates
    total = float(contest.log_odds(weights)[1][0]) if log_odds is None else log_odds
    compared = {
        field.name: (float(terms[pattern]), _in_words(pattern))
        for field, terms, (pattern,) in zip(
            weights.frequencies.fields, scorer.field_terms, evidence.patterns, strict=True
        )
    }
    of_a, of_b = compared_values(a, weights), compared_values(b, weights)
    terms = [Term("prior", "prior", scorer.prior, "before anything is compared")]
    for name in dict.fromkeys([*of_a, *of_b]):
        score, note = compared.get(name, (0.0, "counts in the whole record"))
        terms.append(Term("field", name, score, note, of_a.get(name), of_b.get(name)))
    whole = float(scorer.whole_term(evidence)[0])
    terms.append(Term("record", "whole record", whole, f"a cosine of {evidence.cosine[0]:.2f}"))
    rest = total - sum(term.log_odds for term in terms)
    note = "ahead of their other candidates" if rest > 0 else "other candidates come close, or are better"
    terms.append(Term("context", "other candidates", rest, note if abs(rest) > 0.05 else ""))
    return Explanation(a.id, b.id, total, float(expit(total)), terms)


def shortened(text: str | None, width: int = 48) -> str:
    """On one line, and without characters that a terminal would act on."""
    text = "".join(letter if letter.isprintable() else " " for letter in (text or "")[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


def compared_values(record: SourceRecord, weights: Weights) -> dict[str, str]:
    if record.vector is not None:
        return {}
    cells = cells_of([record.fields], weights.frequencies.ignore)
    aliases = weights.frequencies.aliases.get(record.source, {})
    names = [cells.names[field] for field in cells.fields]
    return {aliases.get(name, name): text for name, text in zip(names, cells.texts, strict=True)}


def _in_words(pattern: int) -> str:
    if not pattern:
        return "missing"
    if PATTERNS.equal[pattern]:
        return "equal, and common" if PATTERNS.rarity[pattern] < 3 else "equal"
    similarity = PATTERNS.similarity[pattern]
    words = "nearly equal" if similarity > 0.78 else "alike" if similarity > 0.39 else "different"
    return (
        f"{words}, with other numbers" if PATTERNS.number_conflict[pattern] and similarity > 0.39 else words
    )
