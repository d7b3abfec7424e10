"""Ranking the links of a file of arrivals to a graph folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snapstream.errors import InputError
from snapstream.files.entities import read_all_entities
from snapstream.files.ids import Ids
from snapstream.linking.linker import Linker, named_links
from snapstream.model import Model
from snapstream.progress import track
from snapstream.wire.links import Link
from trainer.graph.graph import Graph
from trainer.graph.reading import read_sourced_records
from trainer.numerics.rows import CHUNK, spans


class Newcomers(NamedTuple):
    ids: Sequence[str]
    inputs: Any
    """Their records, or their rows of features."""
    own_rows: np.ndarray
    """The graph's row of each whose id it has, or -1."""


def check_relations(graph: Graph, names: Sequence[str]) -> None:
    graph.with_relations(names)
    if not any(edges.nnz for edges in graph.relations.values()):
        raise InputError("The graph has no edges to learn links from; add edges.csv to its folder.")


def read_arrivals(
    path: Path | None, graph: Graph, id_column: str | None, features_column: str | None
) -> Newcomers:
    """Without a file, the graph's own entities."""
    if path is None:
        return Newcomers(
            graph.ids, graph.attrs if graph.takes_records else graph.features, np.arange(len(graph))
        )
    inputs: Any
    if graph.takes_records:
        records = read_sourced_records(path, id_column).records
        ids, inputs = records.ids, records.fields
    else:
        read = read_all_entities(
            path, id_column=id_column, features_column=features_column, columns=graph.columns
        )
        ids, inputs = read.ids, read.features
        if (width := inputs.shape[1]) != (needed := graph.features.shape[1]):
            raise InputError(f"{path} has {width} features, but the graph has {needed}; give the same ones.")
    # Row numbers name no entity of the graph.
    rows = {} if ids == Ids.numbered(0, len(ids)) else {name: row for row, name in enumerate(graph.ids)}
    return Newcomers(ids, inputs, np.array([rows.get(name, -1) for name in ids], int))


def linker_for(graph: Graph, path: Path) -> Linker:
    model = Model.load(path)
    if model.takes_records != graph.takes_records or (
        model.columns and graph.columns and tuple(graph.columns) != model.columns
    ):
        raise InputError(f"{path} was trained on other features than the graph has; leave out --model.")
    return Linker(model, model.as_rows(graph.as_seen_by(model).features), graph.relations, graph.ids)


def ranked_links(
    linker: Linker, graph: Graph, arrivals: Newcomers, top: int, relations: Sequence[str]
) -> Iterator[tuple[str, list[Link]]]:
    """No `relations` means all."""
    kinds = [linker.kind(name, inverse) for name in relations for inverse in (False, True)] or None
    known, parts = list(graph.ids), spans(len(arrivals.ids), CHUNK)
    for part in track(parts, "Ranking links", len(parts)):
        ids = list(arrivals.ids[part])
        found = linker.links(arrivals.inputs[part], top, kinds, arrivals.own_rows[part])
        yield from zip(ids, named_links(linker, found, known, len(ids)), strict=True)
