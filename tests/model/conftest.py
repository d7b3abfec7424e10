import numpy as np
import pytest
from scipy import sparse

from trainer import Graph, Lesson, train
from trainer.graph.generator import Relation, generate


class Planted:
    def __init__(self, communities):
        self._communities = communities

    def teach(self, graph, communities, seed):
        return Lesson(np.eye(communities)[self._communities], self._communities)


def _trained(counts):
    relations = {f"r{index}": Relation(3000 // (index + 1), index / 5) for index in range(5)}
    graph, planted = generate(1500, 48, relations, features=40, separation=6)
    features = np.floor(graph.features.clip(min=0) * 1.5) if counts else graph.features
    known = Graph(features, {**graph.relations, "unused": sparse.coo_array((1500, 1500))}).subgraph(
        range(1000)
    )
    return train(known, 48, teacher=Planted(planted[:1000])).model, features[1000:]


@pytest.fixture(scope="session", params=["embeddings", "counts"])
def trained(request):
    """A model with 48 communities and six relations, and 500 dense rows that it has not seen."""
    return _trained(counts=request.param == "counts")
