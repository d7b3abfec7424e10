"""Resolving tables in one call, without Kafka."""

from collections.abc import Collection, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from snapstream.files.csv_output import write_csv
from snapstream.files.rdf import is_rdf, write_same_as
from snapstream.resolver.explanation import Explanation, compared_values, explain
from snapstream.resolver.inputs import Source, check_ignored, read_sources
from snapstream.resolver.record import THRESHOLD, ScoredPair, Verdict
from snapstream.resolver.resolution import resolve_records
from snapstream.resolver.summary import summary
from snapstream.resolver.verdict_tables import COLUMNS, find_record, read_verdicts

REVIEWED = 20
_MOST_FIELDS_SHOWN = 40


def resolve(
    *tables: Any,
    distinct: bool | Collection[str] = False,
    verdicts: Any = (),
    threshold: float = THRESHOLD,
    ignore: Collection[str] = (),
    id_column: str | None = None,
) -> "ResolvedTables":
    """Finds which records are the same thing.

    Each table is a source: a list of dicts, a pandas or Polars frame, an Arrow table, an array of vectors or
    a path. One dict of such tables gives the sources names. `distinct` says that no source, or none of
    those named, holds a duplicate of its own. `verdicts` are (a, b, same), or a review with `same` filled in.
    """
    sources = read_sources(tables, distinct, id_column)
    answers = read_verdicts(() if verdicts is None else verdicts, sources)
    return ResolvedTables(sources, answers, threshold, [ignore] if isinstance(ignore, str) else list(ignore))


class ResolvedTables:
    """A record's full id is "source/id", or its own id in one table without a name. `str` gives a summary."""

    def __init__(
        self, sources: Sequence[Source], verdicts: list[Verdict], threshold: float, ignore: list[str]
    ) -> None:
        self._sources, self._verdicts, self._threshold = sources, verdicts, threshold
        records = [record for source in sources for record in source.records]
        check_ignored(ignore, records)
        self._records = {record.id: record for record in records}
        self._resolution = found = resolve_records(records, verdicts, threshold=threshold, ignore=ignore)
        firsts = dict(zip(found.ids, found.entity.tolist(), strict=True))
        self.entity_of = {record.id: found.ids[firsts[record.id]] for record in records}
        """Each record's entity, by full id, in the order given. An entity is named after one record."""

    def __str__(self) -> str:
        return summary(self._resolution, self._records, self._threshold)

    def rows(self) -> list[dict[str, str]]:
        """`source`, `id` and `entity` of every record, in the order given."""
        return [{"source": source, "id": id, "entity": entity} for source, id, entity in self._rows()]

    def to_arrow(self) -> pa.Table:
        """The same rows, for `.to_pandas()` or `polars.from_arrow`."""
        return pa.Table.from_pylist(
            self.rows(), pa.schema(dict.fromkeys(("source", "id", "entity"), pa.string()))
        )

    def duplicates(self) -> list[list[str]]:
        """The full ids in each entity of two records or more."""
        return [members for members in self._resolution.clusters() if len(members) > 1]

    def pairs(self) -> list[ScoredPair]:
        """The pairs that were compared and are at all likely, each with `a`, `b` and `probability`."""
        return list(self._resolution.pairs())

    def explain(self, a: Any, b: Any) -> Explanation:
        """Of any two records, by their full ids."""
        found, ends = self._resolution, [find_record(a, self._sources), find_record(b, self._sources)]
        first, second = sorted(map(found.ids.index, ends))
        scores = found.log_odds[(found.a == first) & (found.b == second)].tolist()
        contexts = {found.ids[place]: found.contexts[place] for place in (first, second)}
        return explain(found.weights, self._records[ends[0]], self._records[ends[1]], contexts, *scores)

    def outcome(self, a: Any, b: Any) -> str:
        """Whether two records are one entity, and why, where their probability alone does not say."""
        explained = self.explain(a, b)
        x, y = self._records[explained.a], self._records[explained.b]
        together = self.entity_of[x.id] == self.entity_of[y.id]
        said = "They are one entity" if together else "They are not one entity"
        if any({verdict.a, verdict.b} == {x.id, y.id} for verdict in self._verdicts):
            return f"{said}, by a verdict."
        if together == (explained.probability > self._threshold):
            return f"{said}."
        if together:
            return f"{said}, through their other records."
        if x.distinct and x.source == y.source:
            return f"{said}, since their source is distinct."
        if not any({pair.a, pair.b} == {x.id, y.id} for pair in self._resolution.pairs()):
            return f"{said}: they were never compared, since neither is among the other's nearest records."
        return f"{said}, since the other records of their entities do not match, or must be kept apart."

    def review(self, count: int = REVIEWED) -> list[dict[str, str]]:
        """The pairs whose answers would teach most. With `same` filled in, they are `verdicts`."""
        return self._side_by_side([(pair.a, pair.b, "") for pair in self._resolution.questions[:count]])

    def write(self, path: str | PathLike[str]) -> None:
        """As CSV or, for a name that ends in .nt or .ttl, as owl:sameAs."""
        if is_rdf(Path(path)):
            write_same_as(Path(path), self.entity_of.items())
        else:
            write_csv(Path(path), ("source", "id", "entity"), self._rows())

    def write_review(self, path: str | PathLike[str], *, with_verdicts: bool = False) -> int:
        """Counts the pairs that it asks about. `with_verdicts` puts the answers so far after them."""
        asked = [(pair.a, pair.b, "") for pair in self._resolution.questions[:REVIEWED]]
        answered = [
            (each.a, each.b, "yes" if each.same else "no") for each in self._verdicts if with_verdicts
        ]
        rows = self._side_by_side(asked + answered)
        write_csv(Path(path), list(rows[0] if rows else COLUMNS), [list(row.values()) for row in rows])
        return len(asked)

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        for source in self._sources:
            for id, record in zip(source.ids, source.records, strict=True):
                yield source.name, id, self.entity_of[record.id]

    def _side_by_side(self, pairs: list[tuple[str, str, str]]) -> list[dict[str, str]]:
        weights = self._resolution.weights
        values = {id: compared_values(self._records[id], weights) for a, b, _ in pairs for id in (a, b)}
        names = list(dict.fromkeys(name for fields in values.values() for name in fields))[
            :_MOST_FIELDS_SHOWN
        ]
        return [
            dict(zip(COLUMNS, (*self._split(a), *self._split(b), same), strict=True))
            | {
                f"{name} ({end})": values[id].get(name, "")
                for name in names
                for end, id in (("a", a), ("b", b))
            }
            for a, b, same in pairs
        ]

    def _split(self, id: str) -> tuple[str, str]:
        source = self._records[id].source
        return source, id[len(source) + 1 :] if source else id
