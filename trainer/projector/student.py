"""From a community for each entity to a whole model."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from snapstream.model import Model
from snapstream.model.projector import Projector
from snapstream.model.rows import chunks
from snapstream.model.scaling import Scaling
from trainer.communities.balance import hold_balance, homes_of, split_crowds
from trainer.communities.neighbours import community_spacing, find_neighbours
from trainer.communities.settling import settle
from trainer.graph.graph import Graph
from trainer.graph.sampling import MOST_ENTITIES
from trainer.link_routes.counting import count_links, recounted
from trainer.numerics.rows import CHUNK, sample_rows
from trainer.numerics.scaling import fit_scaling, scale
from trainer.projector.distillation import Examples, Schedule, distil, nearest_mean_projector
from trainer.projector.profile import profile_of
from trainer.teachers.interface import are_fine

MOST_VALUES = 50_000_000
"""Of the examples' features that are not zero."""
MOST_WITH_NEIGHBOURS = 50_000
"""A hidden layer cannot learn more entities than this one by one, so their neighbours would not help it."""
HIDDEN, MORE_HIDDEN = 128, 224
FAITHFUL = 0.9
"""The fidelity at which fine communities count as learnt."""
COARSE = Schedule(steps=300, rate=0.002, decay=1.0, masking=0.9, mixing=0.4, imitation=3.0)
"""For a few large communities, which are types: what counts is to place a new entity in the right one."""
FINE = Schedule(steps=800, rate=0.01, decay=0.0, masking=0.4, mixing=1.0, imitation=0.2)
"""For many small ones, which bound a consumer's work: what counts is that a copy follows its original."""
LINEAR = replace(FINE, steps=250, rate=0.02)
"""For records, and for counts that no edge adds to. A hidden layer finds no more of their duplicates."""


class Student:
    """Learns from a sample of a graph, in the given scaling or in one that is fitted to the graph."""

    def __init__(
        self,
        graph: Graph,
        communities: np.ndarray,
        count: int,
        rng: np.random.Generator,
        scaling: Scaling | None = None,
    ) -> None:
        self._graph, self._count, self._rng = graph, count, rng
        self.fine = are_fine(count, len(graph))
        glimpse = graph.features[:: 1 + len(graph) // 1000]
        most = min(MOST_ENTITIES, MOST_VALUES * glimpse.shape[0] // max(int((glimpse != 0).sum()), 1))
        self._sample = sample_rows(len(graph), max(most, 16 * count), rng)
        self._scaling = scaling or fit_scaling(graph.features[sample_rows(len(graph), most // 4, rng)])
        self._scaled = scale(self._scaling, graph.features[self._sample])
        edgeless = not any(edges.nnz for edges in graph.relations.values())
        self._linear = graph.takes_records or (self.fine and edgeless and sparse.issparse(self._scaled))
        self._spacing = community_spacing(self._scaled, communities[self._sample], rng)
        one_by_one = (
            self.fine
            and count > 1
            and len(graph) == len(self._sample)
            and (self._linear or len(graph) <= MOST_WITH_NEIGHBOURS)
        )
        self._neighbours = find_neighbours(self._scaled, self._spacing, rng) if one_by_one else None
        # Settling then does the teacher's work, and about as well from any start.
        self.by_neighbours_alone = one_by_one and edgeless and self._linear

    def settled(self, communities: np.ndarray, carried_over: bool = False) -> np.ndarray:
        """Fine communities are reshaped for routing, and coarse ones stay as they are."""
        if self._neighbours is None:
            return communities
        if self._graph.takes_records:
            # Copies must meet, so neither links, which one of them may lack, nor inertia have a say.
            return settle(communities, self._count, self._neighbours, {}, self._rng)
        return settle(
            communities, self._count, self._neighbours, self._graph.relations, self._rng, carried_over
        )

    def balanced(self, communities: np.ndarray) -> np.ndarray:
        return split_crowds(communities, self._count, self._graph.features, self._scaling, self._rng)

    def learn(self, communities: np.ndarray, embeddings: np.ndarray) -> Projector:
        examples, schedule = self._examples(communities, embeddings), self._schedule()
        start = nearest_mean_projector(examples, 0 if self._linear else HIDDEN, self._rng)
        small = distil(start, examples, schedule, self._rng)
        if self._neighbours is None or self._graph.takes_records or self._is_faithful(small, communities):
            return small
        # Communities that features hardly explain must be learnt by heart. Half learnt, they lose copies.
        start = nearest_mean_projector(examples, MORE_HIDDEN, self._rng)
        large = distil(start, examples, replace(FINE, steps=2 * self._steps(FINE)), self._rng)
        return large if self._is_faithful(large, communities) else small

    def adjust(self, projector: Projector, communities: np.ndarray, centroids_only: bool) -> Projector:
        """A short, gentle training without a teacher, which leaves the projector much as it is."""
        schedule = self._schedule()
        schedule = replace(
            schedule, steps=schedule.steps // 3, rate=schedule.rate / 5, centroids_only=centroids_only
        )
        no_embeddings = np.empty((len(communities), 0), np.float32)
        return distil(projector, self._examples(communities, no_embeddings), schedule, self._rng)

    def held_in_balance(self, projector: Projector) -> Projector:
        return hold_balance(projector, self._embed(projector))

    def model(self, projector: Projector) -> tuple[Model, np.ndarray]:
        """The model with its route tables, and the home that it gives each entity of the graph."""
        graph, count = self._graph, self._count
        columns = None if graph.columns is None else tuple(graph.columns)
        profile = profile_of(self._scaled, self._rng)
        no_links = count_links({}, np.zeros(0, int), count)
        bare = Model(
            self._scaling, projector, no_links, profile, np.zeros(count, int), (), columns, graph.featuriser
        )
        homes = bare.assign(graph.features)
        return recounted(bare, graph.relations, homes), homes

    def _is_faithful(self, projector: Projector, communities: np.ndarray) -> bool:
        return bool(np.mean(homes_of(projector, self._embed(projector)) == communities) >= FAITHFUL)

    def _embed(self, projector: Projector) -> np.ndarray:
        return np.concatenate([projector.embed(part) for _, part in chunks(self._scaled, CHUNK)])

    def _examples(self, communities: np.ndarray, embeddings: np.ndarray) -> Examples:
        sample = self._sample
        return Examples(
            self._scaled,
            communities[sample],
            self._count,
            self._spacing,
            embeddings[sample],
            self._neighbours,
        )

    def _schedule(self) -> Schedule:
        schedule = COARSE if not self.fine else LINEAR if self._linear else FINE
        return replace(schedule, steps=self._steps(schedule))

    def _steps(self, schedule: Schedule) -> int:
        each = 4 if schedule is LINEAR else 12
        steps = min(len(self._sample) * 2 // 3, max(schedule.steps, each * self._count))
        return max(steps, 60 if schedule is LINEAR else 200)
