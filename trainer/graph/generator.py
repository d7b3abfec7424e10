"""Seeded graphs with planted communities, and a homophily setting for each relation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from trainer.graph.graph import Graph

_ROWS_A_CHUNK = 65_536


@dataclass(frozen=True)
class Relation:
    """How one relation's edges are drawn."""

    edges: int
    """How many are drawn. Loops and repeats are dropped, so a few less remain."""
    homophily: float | None
    """The share of edges inside a community. None is pure noise: both ends are drawn blindly."""
    stray: float = 0.2
    """The share of the other edges that ignore the relation's pattern, and go to any other community."""

    def __post_init__(self) -> None:
        if self.edges < 0 or not 0 <= (self.homophily or 0) <= 1 or not 0 <= self.stray <= 1:
            raise InputError(f"{self} cannot be drawn; give 0 edges or more, and shares from 0 to 1.")


def generate(
    entities: int,
    communities: int,
    relations: Mapping[str, Relation],
    *,
    features: int = 32,
    separation: float = 3.0,
    seed: int = 0,
) -> tuple[Graph, np.ndarray]:
    """A graph, and the community planted in each of its entities.

    Features are a community's centre plus unit Gaussian noise, and two centres lie about `separation` apart.
    Each relation pairs every community with a partner, where its heterophilous edges go. The first
    `communities - 1` relations, by name, share no pair.

    >>> graph, planted = generate(300, 3, {"buys": Relation(900, 0.0), "noise": Relation(900, None)})
    >>> len(graph), np.bincount(planted).tolist()
    (300, [100, 100, 100])
    """
    if not 2 <= communities <= entities or features < 1:
        raise InputError(
            f"Cannot plant {communities} communities in {entities} entities with {features} features; "
            "ask for two communities or more, an entity for each, and a feature."
        )
    rng = np.random.default_rng(seed)
    # Seat s belongs to community s % communities, so a community's members are found by arithmetic.
    seated = rng.permutation(entities).astype(np.int32)
    planted = np.empty(entities, dtype=np.int64)
    planted[seated] = np.arange(entities) % communities
    graph = Graph(_draw_features(planted, communities, features, separation, rng))
    for index, name in enumerate(sorted(relations)):  # One at a time, since a graph copies its edges.
        edges = _draw_edges(relations[name], seated, communities, 1 + index % (communities - 1), rng)
        graph.relations |= graph.with_edges({name: edges}).relations
    return graph, planted


def skewed_relations(count: int, edges: int, seed: int = 0) -> dict[str, Relation]:
    """Relations like a knowledge graph's: Zipf sizes, mostly heterophilous, and every tenth pure noise."""
    sizes = 1 / np.arange(1, count + 1)
    sizes *= edges / sizes.sum()
    homophily = np.random.default_rng(seed).beta(0.5, 1.5, count)
    return {
        f"r{index:0{len(str(count))}}": Relation(
            round(sizes[index]), None if index % 10 == 9 else float(homophily[index])
        )
        for index in range(count)
    }


def _draw_features(
    planted: np.ndarray, communities: int, width: int, separation: float, rng: np.random.Generator
) -> np.ndarray:
    centres = rng.standard_normal((communities, width), dtype=np.float32)
    centres *= separation / np.sqrt(2) / np.linalg.norm(centres, axis=1, keepdims=True)
    rows = rng.standard_normal((len(planted), width), dtype=np.float32)
    for start in range(0, len(rows), _ROWS_A_CHUNK):
        rows[start : start + _ROWS_A_CHUNK] += centres[planted[start : start + _ROWS_A_CHUNK]]
    return rows


def _draw_edges(
    relation: Relation, seated: np.ndarray, communities: int, partner_step: int, rng: np.random.Generator
) -> sparse.coo_array:
    entities, count = len(seated), relation.edges
    sources = rng.integers(entities, size=count)
    if relation.homophily is None:
        targets = rng.integers(entities, size=count)
    else:
        strays = rng.random(count) < relation.stray
        steps = np.where(strays, rng.integers(1, communities, size=count), partner_step)
        steps[rng.random(count) < relation.homophily] = 0
        community = (sources + steps) % communities
        members = (entities - community + communities - 1) // communities
        targets = community + communities * rng.integers(members)
    pairs = np.unique((sources * entities + targets)[sources != targets])
    ends = seated[pairs // entities], seated[pairs % entities]
    return sparse.coo_array((np.ones(len(pairs), dtype=np.float32), ends), shape=(entities, entities))
