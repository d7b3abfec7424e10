"""From a graph to a model: teach, distil, count the routes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from snapstream.model import Model
from trainer.graph.graph import Graph
from trainer.projector.distillation import distil
from trainer.projector.links import count_links
from trainer.projector.scaling import fit_scaling


@dataclass(frozen=True)
class Fit:
    communities: np.ndarray
    model: Model
    relation_weights: dict[str, float]
    fidelity: float


def train(
    graph: Graph,
    communities: int | None = None,
    seed: int = 0,
    teacher: Any = "auto",
    guide: Any = None,
    previous: Model | None = None,
) -> Fit:
    from trainer.teachers import choose_teacher

    count = communities or max(1, round(len(graph) ** 0.5))
    lesson = choose_teacher(teacher, guide).teach(graph, count, seed)
    taught = lesson.communities
    if taught is None:
        from sklearn.cluster import KMeans

        taught = KMeans(count, random_state=seed).fit_predict(lesson.embeddings)
    scaling = fit_scaling(graph.features)
    scaled = scaling.apply(graph.features)
    projector = distil(scaled, taught, count, seed)
    homes = projector.score(projector.embed(scaled)).argmax(axis=1)
    columns = getattr(graph, "columns", None)
    model = Model(
        scaling,
        projector,
        count_links(graph, homes, count),
        np.bincount(homes, minlength=count),
        tuple(graph.relations),
        columns and tuple(columns),
    )
    return Fit(taught, model, lesson.relation_weights, float((homes == taught).mean()))
