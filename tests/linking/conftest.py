from typing import NamedTuple

import numpy as np
import pytest

from trainer import Fit, Graph, train
from trainer.evaluation.holdout import hold_out
from trainer.graph.edges import edge_matrix
from trainer.linking.quality import LinkTrial, link_trial

SIZE = 900


def shop(seed=0):
    """Entities on a circle. They know their neighbours, buy from across the circle, and use a few hubs."""
    rng = np.random.default_rng(seed)
    turns = 2 * np.pi * np.arange(SIZE)[:, None] / SIZE * np.array([1, 2, 5, 11])
    features = np.hstack([np.cos(turns), np.sin(turns)]) + rng.normal(0, 0.05, (SIZE, 8))
    sources = np.arange(SIZE).repeat(3)
    targets = {
        "knows": sources + rng.integers(1, 6, len(sources)),
        "buys": (sources + SIZE // 3) // 15 * 15 + rng.choice([0, 0, 0, 15], len(sources)),
        "uses": rng.zipf(2, len(sources)) * 37,
    }
    relations = {name: edge_matrix(sources, ends % SIZE, SIZE) for name, ends in targets.items()}
    return Graph(features, relations, ids=[f"e{row}" for row in range(SIZE)])


class Learnt(NamedTuple):
    graph: Graph
    """The known entities."""
    fit: Fit
    trial: LinkTrial


@pytest.fixture(scope="session")
def learnt():
    whole = shop()
    graph, known, held = hold_out(whole, 0, 0.1)
    fit = train(graph)
    return Learnt(graph, fit, link_trial(whole, fit.model, known, held))
