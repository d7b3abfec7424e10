"""From records to weights, without labels."""

from collections.abc import Sequence

import msgspec
import numpy as np

from snapstream.resolver.alignment import aliases
from snapstream.resolver.candidates import MOST_SOURCES, NEAREST
from snapstream.resolver.contest import Contest
from snapstream.resolver.decoys import learn_from_decoys
from snapstream.resolver.deduplication import learn_duplicates
from snapstream.resolver.evidence import Comparer, Evidence, are_vectors
from snapstream.resolver.frequencies import MOST_FIELDS, Frequencies, field_scales, most_telling
from snapstream.resolver.profiles import of_fields, of_vectors
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.relevance import unrelated_fields
from snapstream.resolver.rivals import Ranking, crowd_similarity, rival_groups
from snapstream.resolver.scorer import Scorer
from snapstream.resolver.seeds import seed_pairs
from snapstream.resolver.series import Series
from snapstream.resolver.table import ValueTable
from snapstream.resolver.teaching import taught
from snapstream.resolver.weights import Weights

_RANDOM_PAIRS = 20_000
_FEW_DUPLICATES = 0.15


class Sources:
    """The records' sources, numbered. One is distinct if all its records say so."""

    def __init__(self, records: Sequence[SourceRecord]) -> None:
        self.names = sorted({record.source for record in records})
        numbers = {name: number for number, name in enumerate(self.names)}
        self.of = np.array([numbers[record.source] for record in records], np.int64)
        mixed = {record.source for record in records if not record.distinct}
        self.distinct = [name not in mixed for name in self.names]


def counted(records: Sequence[SourceRecord], sources: Sources, ignore: list[str]) -> Comparer:
    """The records, ready to be compared by their own frequencies."""
    if are_vectors(records):
        return Comparer(ValueTable([]), *of_vectors(records, Frequencies(ignore=ignore), counting=True))
    table, renamed = ValueTable(records, ignore), {}
    if 1 < len(sources.names) <= MOST_SOURCES:
        renamed = aliases(table, sources.of, sources.names)
        table = ValueTable(records, ignore, renamed) if renamed else table
    unrelated = unrelated_fields(table) if len(table.columns) > MOST_FIELDS else set()
    frequencies = Frequencies(
        ignore=ignore,
        aliases=renamed,
        scales=field_scales(table, sources.of, sources.distinct, unrelated),
        fields=most_telling(table, sources.of, sources.distinct, unrelated),
    )
    return Comparer(table, *of_fields(table, frequencies, counting=True))


def exclusive_sources(
    comparer: Comparer, evidence: Evidence, sources: Sources, crowd: np.ndarray
) -> dict[str, bool]:
    """For each source, whether it is distinct or looks almost so."""
    if not 1 < len(sources.names) <= MOST_SOURCES:
        return dict.fromkeys(sources.names, False)
    inside, fields = evidence[sources.of[evidence.a] == sources.of[evidence.b]], comparer.frequencies.fields
    seeds = Series(inside, fields, len(crowd)).sift(seed_pairs(inside, fields, crowd))
    repeated = np.bincount(sources.of[np.unique(inside.b[seeds])], minlength=len(sources.names))
    return dict(
        zip(sources.names, (repeated < _FEW_DUPLICATES * np.bincount(sources.of)).tolist(), strict=True)
    )


def learn(
    comparer: Comparer, contest: Contest, copied: np.ndarray, sources: Sources, crowd: np.ndarray
) -> tuple[Scorer, Scorer]:
    """The scorers of duplicates and of exclusive pairs. `copied` are the records that have exact copies."""
    evidence, fields = contest.evidence, comparer.frequencies.fields
    different = evidence.a != evidence.b
    between = evidence.where(contest.exclusive)
    groups = rival_groups(between.a, between.b, sources.of).ravel()
    exclusive = learn_from_decoys(between, Ranking.of(groups, np.tile(between.similarity, 2)), sources.of)

    others = evidence.where(~contest.exclusive & different)
    if not len(others):
        return Scorer.default(False, len(fields)), exclusive
    members = np.flatnonzero(np.bincount(np.append(others.a, others.b)))
    a, b = np.random.default_rng(0).choice(members, (2, _RANDOM_PAIRS))
    random, copies = comparer.compare(a[a != b], b[a != b]), comparer.compare(copied, copied)
    ratio = 0.5 if fields else _chance_ratio(others, crowd)
    return learn_duplicates(others, random, copies, fields, crowd, ratio), exclusive


def _chance_ratio(evidence: Evidence, crowd: np.ndarray) -> float:
    """How much nearer than its crowd a neighbour must be, for that to be no chance.

    In few dimensions some neighbour is always much the nearest. How fast distances grow shows the dimension.
    """
    halfway = crowd_similarity(len(crowd), evidence.a, evidence.b, evidence.cosine, NEAREST // 2)
    halving = np.median(np.maximum(1 - halfway, 1e-9) / np.maximum(1 - crowd, 1e-9))
    return float(min(0.5, halving ** np.log2(NEAREST / 0.002)))


def with_verdicts(weights: Weights, contest: Contest, answers: np.ndarray) -> Weights:
    """`answers` holds 1, 0 or NaN for each pair of the contest."""
    if np.isnan(answers).all():
        return weights
    before, after = contest.log_odds(weights)
    duplicates, exclusive = (
        taught(
            scorer,
            contest.evidence[places],
            contest.leads[:, places],
            (after - before)[places],
            answers[places],
        )
        for scorer, places in (
            (weights.duplicates, ~contest.exclusive),
            (weights.exclusive, contest.exclusive),
        )
    )
    return msgspec.structs.replace(weights, duplicates=duplicates, exclusive=exclusive)
