"""The published recipe: filter neighbours, encode and fuse the views, contrast, then k-means."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from snapstream.progress import track
from trainer.graph.graph import Graph
from trainer.numerics.k_means import k_means
from trainer.numerics.sketch import sketch
from trainer.teachers.interface import Lesson
from trainer.teachers.snapkg.encoder import MultiViewEncoder
from trainer.teachers.snapkg.views import Views, build_views

MIN_STEPS, MAX_STEPS = 50, 5_000
ROWS_A_PASS = 4_096


@dataclass(frozen=True)
class SnapKgTeacher:
    """Assumes that linked entities are alike. The paper gives no settings, so these are ours."""

    neighbours: int = 100
    """How many of an entity's most similar neighbours each view keeps."""
    hops: int = 1
    components: int = 64
    """Wider features are first cut to this many principal components."""
    width: int = 64
    dropout: float = 0.2
    temperature: float = 1.0
    learning_rate: float = 2e-3
    batch: int = 256
    epochs: int = 10

    def teach(self, graph: Graph, communities: int, seed: int) -> Lesson:
        rng = np.random.default_rng(seed)
        views = build_views(graph, sketch(graph.features, self.components, rng), self.neighbours, self.hops)
        gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []
        with torch.random.fork_rng(gpus):  # The caller's random state stays as it was.
            torch.manual_seed(seed)
            encoder = MultiViewEncoder(
                len(graph.relations), views.own.shape[1], self.hops, self.width, self.dropout
            ).to("cuda" if gpus else "cpu")
            self._contrast(encoder, views, rng)
        encoder.eval()
        with torch.no_grad():
            chunks = np.array_split(np.arange(len(graph)), math.ceil(len(graph) / ROWS_A_PASS))
            embeddings = np.concatenate([_encode(encoder, views, rows).cpu().numpy() for rows in chunks])
        return Lesson(embeddings, k_means(embeddings, communities, rng))

    def _contrast(self, encoder: MultiViewEncoder, views: Views, rng: np.random.Generator) -> None:
        """InfoNCE: an entity must pick out one of its kept neighbours among the batch's others."""
        optimiser = torch.optim.Adam(encoder.parameters(), self.learning_rate)
        steps = int(np.clip(self.epochs * math.ceil(len(views.own) / self.batch), MIN_STEPS, MAX_STEPS))
        for _ in track(range(steps), "Teaching", steps):
            anchors, positives = _encode(encoder, views, views.sample_pairs(self.batch, rng).ravel()).chunk(2)
            answers = torch.arange(len(anchors), device=anchors.device)
            loss = torch.nn.functional.cross_entropy(anchors @ positives.T / self.temperature, answers)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()


def _encode(encoder: MultiViewEncoder, views: Views, rows: np.ndarray) -> torch.Tensor:
    device = encoder.own.weight.device
    return encoder(
        *(torch.from_numpy(part[rows]).to(device) for part in (views.own, views.hops, views.relation))
    )
