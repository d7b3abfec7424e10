"""Whether a relation links like with like: measured from labels, or estimated from features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from trainer.graph.graph import Graph
from trainer.numerics.sketch import sketch

# The leading components carry the broad types; later ones mostly add noise.
COMPONENTS = 4
SAMPLED_EDGES = 20_000
_Z_95 = 1.96


@dataclass(frozen=True)
class Homophily:
    """The share of linked pairs whose ends have one label. Loops and direction do not count."""

    share: float
    low: float
    high: float
    """With `low`, a 95% interval that takes the labelled entities for a random sample."""
    chance: float
    """The share if the same entities, with the same degrees, were linked at random."""
    pairs: int

    def adjusted(self, share: float) -> float:
        """On a scale where chance is 0 and perfect homophily is 1."""
        return (share - self.chance) / (1 - self.chance) if self.chance < 1 else 0.0


@dataclass(frozen=True)
class RelationProfile:
    name: str
    edges: int
    coverage: float
    """The share of entities that have such an edge."""
    estimate: float | None
    """The correlation between the features of linked entities: 0 by chance, 1 if they are the same."""
    dependence: float | None
    """How much one end's features tell of the other's, whether alike or opposite, from 0 to 1."""
    homophily: Homophily | None


def profile_relations(graph: Graph, labels: np.ndarray | None = None) -> list[RelationProfile]:
    if not graph.relations:
        return []
    rng = np.random.default_rng(0)
    directions = sketch(graph.features, COMPONENTS, rng)
    profiles = []
    for name, edges in graph.relations.items():
        proper = edges.row != edges.col
        sources, targets = edges.row[proper], edges.col[proper]
        linked = np.zeros(len(graph), dtype=bool)
        linked[sources] = linked[targets] = True
        sample = rng.choice(len(sources), min(len(sources), SAMPLED_EDGES), replace=False)
        profiles.append(
            RelationProfile(
                name,
                edges.nnz,
                np.count_nonzero(linked) / len(graph),
                *_likeness(directions[sources[sample]], directions[targets[sample]]),
                None if labels is None else edge_homophily(edges, labels),
            )
        )
    return profiles


def edge_homophily(edges: sparse.coo_array, labels: np.ndarray) -> Homophily | None:
    """None where no edge joins two labelled entities."""
    usable = (edges.row != edges.col) & (labels[edges.row] >= 0) & (labels[edges.col] >= 0)
    if not usable.any():
        return None
    sources, targets = edges.row[usable], edges.col[usable]
    keys = np.sort(np.minimum(sources, targets).astype(np.int64) * len(labels) + np.maximum(sources, targets))
    first, second = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(labels))
    alike = labels[first] == labels[second]
    ends = np.concatenate([first, second])
    # Renumbering keeps a small relation of a large graph cheap.
    members = np.unique(ends, return_inverse=True)[1] if len(ends) < len(labels) // 16 else ends
    share = float(alike.mean())
    low, high = _wilson_interval(share, _independent_pairs(alike - share, members))
    chance = float(np.square(np.bincount(labels[ends]) / len(ends)).sum())
    return Homophily(share, low, high, chance, len(alike))


def _independent_pairs(errors: np.ndarray, ends: np.ndarray) -> float:
    """How many independent pairs these are worth, given that pairs which share an entity err together."""
    alone = float(errors @ errors)
    if alone == 0:
        return min(len(errors), int(np.count_nonzero(np.bincount(ends))))
    together = float(np.square(np.bincount(ends, np.tile(errors, 2))).sum()) - alone
    return len(errors) * alone / max(together, alone)


def _wilson_interval(share: float, trials: float) -> tuple[float, float]:
    pull = _Z_95**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    radius = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return float(np.clip(centre - radius, 0, share)), float(np.clip(centre + radius, share, 1))


def _likeness(sources: np.ndarray, targets: np.ndarray) -> tuple[float | None, float | None]:
    count = len(sources)
    if count < 2:
        return None, None
    ends = np.stack([sources, targets]).astype(np.float64)
    pooled = ends - ends.mean(axis=(0, 1))
    spread = np.square(pooled).sum() / 2
    if spread < 1e-9 * count:
        return None, None
    estimate = (pooled[0] * pooled[1]).sum() / spread

    first, second = ends - ends.mean(axis=1, keepdims=True)
    # Unrelated ends leave this much in the squared cross-covariance by luck alone.
    luck = np.square(first).sum() * np.square(second).sum() / (count - 1)
    signal = max(np.square(first.T @ second).sum() - luck, 0)
    scale = np.linalg.norm(first.T @ first) * np.linalg.norm(second.T @ second)
    return float(estimate), float(np.sqrt(signal / scale)) if scale > 1e-12 else 0.0
