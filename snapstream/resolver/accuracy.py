"""Scoring a resolution against known entities, by the pairs of records that are in one entity."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapstream.errors import InputError
from snapstream.files.csv_output import read_back
from snapstream.files.records import RECORD_SUFFIXES
from snapstream.resolver.inputs import full_id, read_sources
from snapstream.resolver.record import THRESHOLD, SourceRecord
from snapstream.resolver.resolution import Resolution, resolve_records


@dataclass(frozen=True)
class PairScores:
    """In per cent. Precision is 100 where no pair is claimed, and recall where there is none to find."""

    precision: float
    recall: float
    f1: float


def pair_scores(found: Sequence[Hashable], true: Sequence[Hashable]) -> PairScores:
    """From each record's entity, as found and as it truly is."""
    claimed, wanted, right = (
        sum(size * (size - 1) // 2 for size in Counter(labels).values())
        for labels in (found, true, zip(found, true, strict=True))
    )
    shares = ((right, claimed), (right, wanted), (2 * right, claimed + wanted))
    return PairScores(*(100 * part / whole if whole else 100.0 for part, whole in shares))


@dataclass(frozen=True)
class RecordsReport:
    name: str
    records: int
    distinct: bool
    entities: int
    true_entities: int
    precision: float
    recall: float
    f1: float
    sure_pairs: int  # Those with a probability of 0.9 or more.
    sure_and_true: float | None  # In per cent of them.

    def __str__(self) -> str:
        sure = f", and {self.sure_and_true:.1f}% of them are true" if self.sure_pairs else ""
        return (
            f"{self.name}: {self.records:,} records{' from distinct sources' if self.distinct else ''} in "
            f"{self.entities:,} entities, where the truth has {self.true_entities:,}\n"
            f"  pairs: precision {self.precision:.1f}, recall {self.recall:.1f}, F1 {self.f1:.1f}\n"
            f"  {self.sure_pairs:,} pairs have a probability of 0.9 or more{sure}"
        )


def truth_file(folder: Path) -> Path | None:
    """A records folder has a table for each source, and one named truth, of source,id,cluster."""
    return next((path for path in _tables(folder) if path.name.startswith("truth.")), None)


def read_records_folder(
    folder: Path, *, distinct: bool | None = None, id_column: str | None = None
) -> tuple[list[SourceRecord], dict[str, str]]:
    """The records, and each one's true entity. Unless told, sources are distinct if they are in the truth."""
    if (path := truth_file(folder)) is None:
        raise InputError(f"{folder} has no truth.csv to score by; add one, with source,id,cluster.")
    rows = list(read_back(path, ("source", "id", "cluster")))
    tables = [table for table in _tables(folder) if table != path]
    if distinct is None:
        distinct = len(tables) > 1 and len({(source, cluster) for source, _, cluster in rows}) == len(rows)
    records = [record for source in read_sources(tables, distinct, id_column) for record in source.records]
    truth = {full_id(source, id): cluster for source, id, cluster in rows if cluster}
    if missing := [record.id for record in records if record.id not in truth]:
        raise InputError(f"{path} has no cluster for {missing[0]}; give one for every record.")
    return records, truth


def report(name: str, resolution: Resolution, truth: Mapping[str, str], distinct: bool) -> RecordsReport:
    true = np.unique([truth[id] for id in resolution.ids], return_inverse=True)[1]
    scores = pair_scores(resolution.entity.tolist(), true.tolist())
    right = (true[resolution.a] == true[resolution.b])[resolution.log_odds >= np.log(9)]
    counts = len(np.unique(resolution.entity)), int(true.max()) + 1
    sure = len(right), 100 * float(right.mean()) if len(right) else None
    return RecordsReport(
        name, len(true), distinct, *counts, scores.precision, scores.recall, scores.f1, *sure
    )


def evaluate_records(
    folder: Path,
    *,
    distinct: bool | None = None,
    threshold: float = THRESHOLD,
    ignore: Sequence[str] = (),
    id_column: str | None = None,
) -> RecordsReport:
    records, truth = read_records_folder(folder, distinct=distinct, id_column=id_column)
    resolution = resolve_records(records, threshold=threshold, ignore=ignore)
    return report(folder.resolve().name, resolution, truth, records[0].distinct)


def _tables(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if path.name.lower().endswith(RECORD_SUFFIXES) and path.suffix != ".json"]
