"""The demo of a records folder: raw records go to empty topics, and entities come out."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from snapstream.clients.producer import Producer
from snapstream.errors import SnapstreamError
from snapstream.files.edges import read_triples
from snapstream.linking.reading import read_links
from snapstream.operations.pipeline import start_pipeline
from snapstream.resolver.accuracy import pair_scores, read_records_folder
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.service.from_topics import read_resolved
from snapstream.wire.links import Link
from snapstream.wire.resolved import Resolved
from trainer.demo.pipeline import DemoPipeline, say, shown

EXAMPLE = Path(__file__).with_name("dblp-acm")

_SHOWN_PAIRS, _SHOWN_LINKS = 3, 2


class RecordsDemo:
    def __init__(self, folder: Path) -> None:
        """Its `edges` folder may hold tables of edges, each of which goes both ways."""
        records, self._truth = read_records_folder(folder)
        self._records = {each.id: each for each in records}
        self._edges = [edge for path in sorted(folder.glob("edges/*")) for edge in read_triples(path)]

    def run(self, pipeline: DemoPipeline, communities: int | None, seed: int) -> Iterator[str]:
        say(f"Sending {len(self._records):,} raw records and {len(self._edges):,} edges to empty topics.")
        with Producer(pipeline.connection) as producer:
            producer.send_edges([*self._edges, *(each[::-1] for each in self._edges)])
            for (source, distinct), group in groupby(self._records.values(), _source_of):
                records = list(group)
                ids, fields = [each.id for each in records], [each.fields for each in records]
                producer.send_many(ids, attrs=fields, source=source, distinct=distinct)
        say(
            "Starting one of every role. They learn a model and the weights from the records, without labels."
        )
        training = ["--seed", seed, *(["--communities", communities] if communities else [])]
        options: dict[str, list] = {"trainer": training, "resolver": pipeline.resolver_options}
        start_pipeline(pipeline.supervisor, pipeline.cluster, pipeline.state, options=options)
        pipeline.wait(with_links=True)

        rows = read_resolved(pipeline.cluster)
        if missing := sorted(self._records.keys() - rows.keys()):
            raise SnapstreamError(
                f"The counts disagree: {len(missing):,} records, such as {missing[0]!r}, are not in "
                f"`resolved`.{pipeline.hint}"
            )
        return self._lines(rows, read_links(pipeline.cluster))

    def _lines(self, rows: dict[str, Resolved], links: dict[str, list[Link]]) -> Iterator[str]:
        found, true = [each.entity for each in rows.values()], [self._truth[name] for name in rows]
        sources, scores = sorted({each.source for each in rows.values()}), pair_scores(found, true)
        yield f"In        {len(rows):,} records from {' and '.join(sources)}"
        yield f"Out       {len(set(found)):,} entities on `resolved`; the truth has {len(set(true)):,}"
        yield f"Pairs     precision {scores.precision:.1f}, recall {scores.recall:.1f}, F1 {scores.f1:.1f}"

        pairs = sorted((each.probability, name, each.id) for name in rows for each in rows[name].matches)
        # Sure pairs whose titles differ are those that a join would miss.
        unlike = [each for each in pairs if each[1] < each[2] and self._differ(*each[1:]) and each[0] >= 0.9]
        for probability, a, b in unlike[:_SHOWN_PAIRS]:
            yield f"\nSame, with probability {probability:.2f}\n  {self._title(a)}\n  {self._title(b)}"

        linked = {end for source, _, target in self._edges for end in (source, target)}
        best = [
            (link, name)
            for name in sorted(links.keys() - linked)
            for link in links[name][:1]
            if rows[link.id].entity != rows[name].entity and self._differ(name, link.id)
        ]
        for link, name in sorted(best, key=lambda each: -each[0].score)[:_SHOWN_LINKS]:
            yield f"\nPredicted link, {shown(link.relation)}\n  {self._title(name)}\n  {self._title(link.id)}"

    def _title(self, name: str) -> str:
        fields = self._records[name].fields
        return shown(fields.get("title") or ", ".join(map(str, fields.values())))

    def _differ(self, a: str, b: str) -> bool:
        return self._title(a).casefold().split() != self._title(b).casefold().split()


def _source_of(record: SourceRecord) -> tuple[str, bool]:
    return record.source, record.distinct
