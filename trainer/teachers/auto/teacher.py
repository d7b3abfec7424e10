"""The steps of the `auto` teacher, in order."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from trainer.graph.graph import Graph
from trainer.teachers.interface import Lesson


class AutoTeacher:
    def __init__(self, guide: Any = None) -> None:
        self._guide = None if guide is None else np.asarray(guide)

    def teach(self, graph: Graph, communities: int, seed: int) -> Lesson:
        features = graph.features
        if features.min() >= 0:
            features = sparse.csr_array(features).log1p()
            features = features * np.log((1 + len(graph)) / (1 + (features > 0).sum(axis=0)) + 1)
        own = _components(normalize(features), max(32, min(communities, 128)), seed)
        said, weights = np.zeros_like(own), {}
        for name, edges in graph.relations.items():
            links = sparse.csr_array(edges, dtype=np.float32)
            means = np.hstack([normalize(side, "l1") @ own for side in (links, links.T)])
            ridge = np.linalg.solve(means.T @ means + np.eye(means.shape[1]), means.T @ own)
            prediction = means @ ridge
            said += prediction
            weights[name] = float(np.square(prediction).sum())
        embeddings = normalize(_components(normalize(own) + normalize(said), 2 * communities, seed))
        if self._guide is None:
            found = KMeans(communities, n_init=3, random_state=seed).fit_predict(embeddings)
        else:
            known = self._guide >= 0
            found = LogisticRegression().fit(embeddings[known], self._guide[known]).predict(embeddings)
        total = sum(weights.values()) or 1.0
        return Lesson(embeddings, found, {name: weight / total for name, weight in weights.items()})


def _components(rows: Any, count: int, seed: int) -> np.ndarray:
    left, values, _ = randomized_svd(rows, min(count, *rows.shape), random_state=seed)
    scores = left * values
    return (scores - scores.mean(axis=0)).astype(np.float32)
