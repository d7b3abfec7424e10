"""Small made-up graphs, rows and records."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from trainer.graph.generator import Relation, generate

WIDTH = 16


class FakeRecord(NamedTuple):
    key: bytes | None
    value: bytes | None
    offset: int = 0
    timestamp: int = 1000
    headers: list = ()


def small_graph(entities=600, communities=8, seed=0):
    relations = {"knows": Relation(3 * entities, 0.8), "buys": Relation(3 * entities, 0.0)}
    return generate(entities, communities, relations, features=WIDTH, separation=5, seed=seed)[0]


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32) * 1.3


def people(count, seed=0):
    """Made-up records, no two alike."""
    letters = np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (count, 3, 8))
    return [dict(zip(("name", "street", "town"), map("".join, words), strict=True)) for words in letters]


def names(count, prefix="e"):
    return [f"{prefix}{number}" for number in range(count)]


def save_graph(graph, folder):
    (folder / "relations").mkdir(parents=True, exist_ok=True)
    if sparse.issparse(graph.features):
        sparse.save_npz(folder / "features.npz", graph.features)
    else:
        np.save(folder / "features.npy", graph.features)
    for name, edges in graph.relations.items():
        sparse.save_npz(folder / "relations" / f"{name}.npz", edges)
    return folder
