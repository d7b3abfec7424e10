"""From a graph to a model: a teacher finds communities, and a projector learns them from features alone."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.model import Model
from snapstream.model.parts import MAX_COMMUNITIES, MAX_RELATIONS, MAX_TABLE_ROWS
from trainer.communities import continuity
from trainer.communities.lessons import communities_of, embeddings_of
from trainer.graph.graph import Graph
from trainer.projector.drift import DRIFT_THRESHOLD, drift
from trainer.projector.student import Student
from trainer.teachers import Teacher, choose_teacher


@dataclass(frozen=True, eq=False)
class Fit:
    communities: np.ndarray
    """The community that the projector was taught for each entity of the graph."""
    model: Model
    relation_weights: dict[str, float]
    """How much each relation counted with the teacher."""
    fidelity: float
    """The share of the graph's entities that the model, from features alone, puts in that community."""


def train(
    graph: Graph,
    communities: int | None = None,
    seed: int = 0,
    teacher: str | Teacher = "auto",
    guide: Any = None,
    previous: Model | None = None,
) -> Fit:
    """Learns that many communities: by default the square root of the entity count, or a guide's classes.

    `guide` gives each entity's known type, or -1. With `previous`, the new model keeps its number of
    communities and their ids, and the communities themselves unless clearly better ones are found.

    >>> from trainer.graph.generator import Relation, generate
    >>> graph, _ = generate(300, 3, {"buys": Relation(900, homophily=0.0)})
    >>> train(graph, communities=3).model
    Model(32 features, 3 communities, 1 relations)
    """
    _check_inputs(graph, seed, previous)
    chosen = choose_teacher(teacher, guide)
    types = 0 if guide is None else len(np.setdiff1d(guide, -1))
    usual = previous.communities if previous else types or round(len(graph) ** 0.5)
    count = _community_count(graph, communities, usual)
    rng = np.random.default_rng(seed)
    lesson = chosen.teach(graph, count, int(seed))
    embeddings = embeddings_of(lesson, len(graph), rng)
    taught, weights = communities_of(lesson, embeddings, count, rng), dict(lesson.relation_weights)
    del lesson  # Its embeddings are as large as ours.

    student = Student(graph, taught, count, rng)
    # A guide's types are the communities, whatever their sizes and whatever came before.
    if count <= types:
        model, homes = student.model(student.learn(taught, embeddings))
        return Fit(taught, model, weights, float(np.mean(homes == taught)))

    if teacher == "auto" and not types:
        taught = student.settled(taught)
    taught = student.balanced(taught)
    if previous is not None:
        old = previous.assign(graph.features)
        taught = continuity.matching_ids(taught, count, old)[taught]
    model, homes = student.model(student.held_in_balance(student.learn(taught, embeddings)))
    if (
        previous is not None
        and previous.communities == count
        and np.mean(homes != old) > continuity.MOST_CORRECTED
        and continuity.still_serve(old, homes, count, embeddings, student.fine)
        and drift(previous, graph.features) <= DRIFT_THRESHOLD
    ):
        del student  # Its sample is as large as the next one's.
        taught, model, homes = _carry_on(graph, previous, continuity.corrected(old, count, embeddings), rng)
    return Fit(taught, model, weights, float(np.mean(homes == taught)))


def refresh(graph: Graph, model: Model, seed: int = 0) -> Model:
    """The model with its centroids and route tables fitted to the graph as it is now, without a teacher.

    Embeddings stay as they are, and so does what `drift` compares with.
    """
    _check_inputs(graph, seed, model)
    rng = np.random.default_rng(seed)
    _, refreshed, _ = _carry_on(graph, model, model.assign(graph.features), rng, centroids_only=True)
    return replace(refreshed, profile=model.profile, columns=refreshed.columns or model.columns)


def _carry_on(
    graph: Graph,
    model: Model,
    communities: np.ndarray,
    rng: np.random.Generator,
    centroids_only: bool = False,
) -> tuple[np.ndarray, Model, np.ndarray]:
    """The communities once balanced, the model adjusted to them, and the homes that it gives."""
    student = Student(graph, communities, model.communities, rng, model.scaling)
    communities = student.balanced(communities)
    projector = student.adjust(model.projector, communities, centroids_only)
    return communities, *student.model(student.held_in_balance(projector))


def _check_inputs(graph: Graph, seed: int, previous: Model | None) -> None:
    if not isinstance(graph, Graph):
        raise InputError(
            f"Training takes a Graph, not a {type(graph).__name__}; pass trainer.Graph(features)."
        )
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"{seed!r} is not a seed; give an integer from 0 to {2**32 - 1}.")
    if len(graph.relations) > MAX_RELATIONS:
        raise InputError(f"A model takes {MAX_RELATIONS:,} relations at most; use fewer.")
    if previous is None:
        return
    if previous.width != (width := graph.features.shape[1]):
        raise InputError(
            f"The earlier model takes {previous.width} features and the graph has {width}; train without it."
        )
    if previous.columns and graph.columns and tuple(graph.columns) != previous.columns:
        raise InputError("The graph has other feature columns than the earlier model; train without it.")


def _community_count(graph: Graph, asked: int | None, usual: int) -> int:
    most = min(len(graph), MAX_COMMUNITIES, MAX_TABLE_ROWS // max(2 * len(graph.relations), 1))
    if asked is None:
        return min(usual, most)
    if not isinstance(asked, Integral) or not 1 <= asked <= most:
        raise InputError(f"This graph cannot have {asked!r} communities; ask for 1 to {most:,}.")
    return int(asked)
