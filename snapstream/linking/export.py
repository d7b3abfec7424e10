"""Ranked links as a file."""

from collections.abc import Iterable
from pathlib import Path

from snapstream.files.csv_output import write_csv
from snapstream.files.rdf import is_rdf, write_triples
from snapstream.wire.links import Link

_LIKELY = 0.5


def write_links(path: Path, answers: Iterable[tuple[str, list[Link]]], min_score: float | None = None) -> int:
    """Counts those written. RDF has no place for a score, so by default it gets only the likely links."""
    least = (_LIKELY if is_rdf(path) else 0) if min_score is None else min_score
    chosen = ((name, link) for name, links in answers for link in links if link.score >= least)
    if is_rdf(path):
        return write_triples(
            path,
            (
                (link.id, link.relation, name) if link.inverse else (name, link.relation, link.id)
                for name, link in chosen
            ),
        )
    rows = ((name, link.relation, link.inverse, link.id, link.score) for name, link in chosen)
    return write_csv(path, ("id", "relation", "inverse", "partner", "score"), rows)
