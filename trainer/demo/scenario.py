"""What the demo of a graph folder streams: a folder's own arrivals, or a fifth of its entities."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainer.evaluation.holdout import hold_out
from trainer.graph.folder import load_arrivals, load_arriving_records, load_labels, load_matches
from trainer.graph.graph import Graph
from trainer.graph.labels import class_count


class Streamed(NamedTuple):
    ids: Sequence[str]
    features: Any
    """None for records."""
    attrs: Any


@dataclass(frozen=True)
class Scenario:
    known: Graph
    arrivals: Streamed
    classes: int | None
    labels: np.ndarray | None = None
    """Of the arrivals, for scoring."""
    matches: np.ndarray | None = None
    """Pairs of an arrival's row and its known duplicate's, for scoring."""


def load_scenario(folder: Path, seed: int) -> Scenario:
    graph = Graph.load(folder)
    labels = load_labels(folder, graph)
    classes = class_count(labels)
    if graph.takes_records:
        if records := load_arriving_records(folder):
            arrivals = Streamed(records.ids, None, records.fields)
            return Scenario(graph, arrivals, classes, matches=load_matches(folder, graph, records))
    elif vectors := load_arrivals(folder, columns=graph.columns):
        arrivals = Streamed(vectors.ids, vectors.features, vectors.attrs)
        return Scenario(graph, arrivals, classes, matches=load_matches(folder, graph, vectors))
    known, _, rows = hold_out(graph, seed)
    held = graph.subgraph(rows)
    arrivals = Streamed(held.ids, None if held.takes_records else held.features, held.attrs)
    return Scenario(known, arrivals, classes, None if labels is None else labels[rows])
