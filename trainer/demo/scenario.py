"""What the demo streams: a folder's own arrivals, or a fifth of its entities."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from snapstream.files.entities import Entities
from trainer.evaluation.holdout import hold_out
from trainer.graph.folder import load_arrivals, load_labels, load_matches
from trainer.graph.graph import Graph
from trainer.graph.labels import class_count

EXAMPLE = Path(__file__).with_name("dblp-acm")


@dataclass(frozen=True)
class Scenario:
    known: Graph
    arrivals: Entities
    classes: int | None
    labels: np.ndarray | None = None
    """Of the arrivals, for scoring."""
    matches: np.ndarray | None = None
    """Pairs of an arrival's row and its known duplicate's, for scoring."""


def load_scenario(folder: Path, seed: int) -> Scenario:
    graph = Graph.load(folder)
    labels = load_labels(folder, graph)
    classes = class_count(labels)
    if arrivals := load_arrivals(folder, columns=graph.columns):
        return Scenario(graph, arrivals, classes, matches=load_matches(folder, graph, arrivals))
    known, _, rows = hold_out(graph, seed)
    held = graph.subgraph(rows)
    attrs: Any = held.attrs
    return Scenario(
        known, Entities(held.ids, held.features, attrs), classes, None if labels is None else labels[rows]
    )
