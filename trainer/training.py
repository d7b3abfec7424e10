"""From a graph to a model: a teacher finds communities, and a projector learns them from features alone."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from snapstream.linking.linker import Linker
from snapstream.model import Model
from snapstream.model.made import Made
from snapstream.model.rows import chunks
from trainer.communities import continuity
from trainer.communities.balance import LIMIT
from trainer.communities.count import count_due
from trainer.communities.lessons import communities_of, embeddings_of
from trainer.communities.resizing import resized
from trainer.graph.graph import Graph
from trainer.graph.sampling import part_to_learn_from
from trainer.link_routes.counting import recounted
from trainer.linking.learning import learn_ranker
from trainer.numerics.rows import CHUNK, sample_rows
from trainer.numerics.scaling import scale
from trainer.numerics.sketch import sketch
from trainer.projector.drift import DRIFT_THRESHOLD, drift
from trainer.projector.profile import profile_of
from trainer.projector.student import Student
from trainer.teachers import Teacher, choose_teacher
from trainer.training_input import check_inputs, check_space, community_count, guided_rows, learnable

_SKETCHED = 64
_PROFILED = 10_000


@dataclass(frozen=True, eq=False)
class Fit:
    communities: np.ndarray
    """The community that the projector was taught for each entity, or its home if it was not learnt from."""
    model: Model
    relation_weights: dict[str, float]
    """How much each relation counted with the teacher."""
    fidelity: float
    """The share of the taught entities that the model, from features alone, puts in that community."""
    graph: Graph = field(repr=False)

    @cached_property
    def linker(self) -> Linker:
        """Ranks the links of arrivals to the graph's entities."""
        seen = self.graph.as_seen_by(self.model)
        return Linker(self.model, seen.features, seen.relations, seen.ids)


def train(
    graph: Graph,
    communities: int | None = None,
    seed: int = 0,
    teacher: str | Teacher = "auto",
    guide: Any = None,
    previous: Model | None = None,
    *,
    space: str | None = None,
) -> Fit:
    """Learns that many communities: by default the square root of the entity count, or a guide's classes.

    `guide` gives each entity's known type, or -1. With `previous`, the new model keeps the communities and
    their ids unless clearly better ones are found, and their number until `count_due` gives another.
    `space` names the feature space of vectors, so that those of another encoder can be refused.

    >>> from trainer.graph.generator import Relation, generate
    >>> graph, _ = generate(300, 3, {"buys": Relation(900, homophily=0.0)})
    >>> train(graph, communities=3).model
    Model(32 features, 3 communities, 1 relations)
    """
    check_inputs(graph, seed, previous)
    check_space(graph, space, previous)
    chosen = choose_teacher(teacher, guide)
    types = 0 if guide is None else len(np.setdiff1d(guide, -1))
    count, fixed = community_count(graph, communities, types, previous)
    made = Made(teacher if isinstance(teacher, str) else type(teacher).__name__, bool(types), fixed)
    graph = learnable(graph, previous)
    rng = np.random.default_rng(seed)
    rows, part = np.arange(len(graph)), graph
    if isinstance(teacher, str):  # The caller's own may have a row for each entity at hand.
        rows, part = part_to_learn_from(graph, rng, guided_rows(guide, graph, count))
        chosen = choose_teacher(teacher, None if guide is None else np.asarray(guide)[rows])
    lesson = chosen.teach(part, count, int(seed))
    embeddings = embeddings_of(lesson, len(part), rng)
    taught, weights = communities_of(lesson, embeddings, count, rng), dict(lesson.relation_weights)
    del lesson  # Its embeddings are as large as ours.
    taught, model, homes = _learn(part, taught, embeddings, count, types, made, previous, rng)
    del embeddings
    model = replace(model, space=space or (previous.space if previous else None), made=made)
    ranker, fidelity = learn_ranker(model, part, homes, seed), float(np.mean(homes == taught))
    if part is not graph:
        model, homes = _counted_over(graph, model, rng)
        homes[rows], taught = taught, homes
    return Fit(taught, replace(model, ranker=ranker), weights, fidelity, graph)


def refresh(graph: Graph, model: Model, seed: int = 0) -> Model:
    """The model with its sizes, route tables and link ranker fitted to the present graph, without a teacher.

    No entity moves, unless a community has outgrown the limit or `count_due` gives a new number of them. Only
    the latter changes the embeddings, and what `drift` compares with.
    """
    check_inputs(graph, seed, model)
    rng, seen = np.random.default_rng(seed), graph.as_seen_by(model)
    homes = model.assign(seen.features)
    sizes = np.bincount(homes, minlength=model.communities)
    may_reshape = model.made is not None and not model.made.guided
    if count := count_due(model, len(graph), len(graph.relations)):
        whole = learnable(graph, model)
        rows, part = part_to_learn_from(whole, rng)
        refreshed = _resize(part, model.made, homes[rows], count, rng)
        refreshed = refreshed if part is whole else _counted_over(whole, refreshed, rng)[0]
    elif may_reshape and sizes.max() > LIMIT * sizes.mean() and not np.array_equal(sizes, model.sizes):
        refreshed = replace(_carry_on(seen, model, homes, rng, centroids_only=True)[1], profile=model.profile)
    else:
        refreshed = recounted(model, graph.relations, homes)
    columns = tuple(graph.columns) if graph.columns else model.columns
    if graph.relations and refreshed.projector is not model.projector:
        homes = refreshed.assign(graph.as_seen_by(refreshed).features)
    ranker = learn_ranker(refreshed, graph, homes, seed)
    return replace(refreshed, columns=columns, space=model.space, made=model.made, ranker=ranker)


def _learn(
    graph: Graph,
    taught: np.ndarray,
    embeddings: np.ndarray,
    count: int,
    types: int,
    made: Made,
    previous: Model | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Model, np.ndarray]:
    """The communities once shaped, a model that has learnt them, and the homes that it gives."""
    student = Student(graph, taught, count, rng)
    # A guide's types are the communities, whatever their sizes and whatever came before.
    if count <= types:
        return taught, *student.model(student.learn(taught, embeddings))

    taught = _shaped(student, taught, made)
    if previous is not None:
        old = previous.assign(graph.as_seen_by(previous).features)
        taught = continuity.matching_ids(taught, count, old)[taught]
        # The old projector is of no use for other communities, or for fields that are weighed anew.
        if previous.communities != count or graph.takes_records:
            kept = _shaped(student, resized(old, count, embeddings, rng), made, carried_over=True)
            if _settles(made) and student.by_neighbours_alone:
                serves = continuity.still_even(kept, taught)
            else:
                serves = not made.guided and continuity.still_serve(
                    kept, taught, count, embeddings, student.fine
                )
            taught = kept if serves else taught
            previous = None
    model, homes = student.model(student.held_in_balance(student.learn(taught, embeddings)))
    if (
        previous is not None
        and np.mean(homes != old) > continuity.MOST_CORRECTED
        and continuity.still_serve(old, homes, count, embeddings, student.fine)
        and drift(previous, graph.features) <= DRIFT_THRESHOLD
    ):
        del student  # Its sample is as large as the next one's.
        return _carry_on(graph, previous, continuity.corrected(old, count, embeddings), rng)
    return taught, model, homes


def _counted_over(graph: Graph, model: Model, rng: np.random.Generator) -> tuple[Model, np.ndarray]:
    """For a model of a part, which leans to well-linked entities: the whole's homes, tables and profile."""
    homes = np.concatenate(
        [model.assign(graph.inputs(rows)) for _, rows in chunks(np.arange(len(graph)), CHUNK)]
    )
    usual = model.as_rows(graph.inputs(sample_rows(len(graph), _PROFILED, rng)))
    profile = profile_of(scale(model.scaling, usual), rng)
    return replace(recounted(model, graph.relations, homes), profile=profile), homes


def _resize(
    graph: Graph, made: Made | None, homes: np.ndarray, count: int, rng: np.random.Generator
) -> Model:
    """Splits or merges by the features alone."""
    points = sketch(graph.features, _SKETCHED, rng)
    communities = resized(homes, count, points, rng)
    student = Student(graph, communities, count, rng)
    projector = student.learn(_shaped(student, communities, made, carried_over=True), points)
    return student.model(student.held_in_balance(projector))[0]


def _shaped(
    student: Student, communities: np.ndarray, made: Made | None, carried_over: bool = False
) -> np.ndarray:
    return student.balanced(student.settled(communities, carried_over) if _settles(made) else communities)


def _settles(made: Made | None) -> bool:
    """Only an unguided `auto` leaves its communities open to reshaping."""
    return made is not None and made.teacher == "auto" and not made.guided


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
