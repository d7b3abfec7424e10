"""From a graph to a model: a teacher finds communities, and a projector learns them from features alone."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.linking.linker import Linker
from snapstream.model import Model
from snapstream.model.made import Made
from snapstream.model.parts import MAX_RELATIONS
from snapstream.model.rows import chunks
from trainer.communities import continuity
from trainer.communities.balance import LIMIT
from trainer.communities.count import count_due, fixed_count, most_communities, usual_count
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
from trainer.teachers.auto.guide import Guide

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
    _check_inputs(graph, seed, previous)
    _check_space(graph, space, previous)
    chosen = choose_teacher(teacher, guide)
    types = 0 if guide is None else len(np.setdiff1d(guide, -1))
    count, fixed = _community_count(graph, communities, types, previous)
    made = Made(teacher if isinstance(teacher, str) else type(teacher).__name__, bool(types), fixed)
    graph = _learnable(graph, previous)
    rng = np.random.default_rng(seed)
    rows, part = np.arange(len(graph)), graph
    if isinstance(teacher, str):  # The caller's own may have a row for each entity at hand.
        rows, part = part_to_learn_from(graph, rng, _guided_rows(guide, graph, count))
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
    _check_inputs(graph, seed, model)
    rng, seen = np.random.default_rng(seed), graph.as_seen_by(model)
    homes = model.assign(seen.features)
    sizes = np.bincount(homes, minlength=model.communities)
    may_reshape = model.made is not None and not model.made.guided
    if count := count_due(model, len(graph), len(graph.relations)):
        whole = _learnable(graph, model)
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


def _guided_rows(guide: Any, graph: Graph, count: int) -> np.ndarray | None:
    if guide is None:
        return None
    checked = Guide(guide)
    checked.check(len(graph), count)
    return checked.known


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
    if previous.takes_records != graph.takes_records:
        takes, has = ("records", "vectors") if previous.takes_records else ("vectors", "records")
        raise InputError(f"The earlier model takes {takes} and the graph has {has}; train without it.")
    if not graph.takes_records and previous.width != (width := graph.features.shape[1]):
        raise InputError(
            f"The earlier model takes {previous.width} features and the graph has {width}; train without it."
        )
    if previous.columns and graph.columns and tuple(graph.columns) != previous.columns:
        raise InputError("The graph has other feature columns than the earlier model; train without it.")


def _check_space(graph: Graph, space: str | None, previous: Model | None) -> None:
    if space is None:
        return
    if not isinstance(space, str) or not space:
        raise InputError(f"{space!r} is no name for a feature space; give text, such as the encoder's name.")
    if graph.takes_records:
        raise InputError(
            "Only vectors have a feature space to name, and the graph has records; leave it out."
        )
    if previous and previous.space not in (None, space):
        raise InputError(
            f"The earlier model is of the space {previous.space!r}, not {space!r}; train without it."
        )


def _learnable(graph: Graph, previous: Model | None) -> Graph:
    """Fields that were left out stay out, unless the graph names its own."""
    if previous and previous.ignored and not graph.ignored:
        graph = graph.ignoring(previous.ignored)
    if graph.takes_records and not graph.features.nnz:
        raise InputError("No record has anything to compare; give fields that are filled in and not ignored.")
    return graph


def _community_count(
    graph: Graph, asked: int | None, types: int, previous: Model | None
) -> tuple[int, int | None]:
    """How many there will be, and the number that the user has fixed, if any."""
    entities, relations = len(graph), len(graph.relations)
    most = most_communities(entities, relations)
    if asked is not None:
        if not isinstance(asked, Integral) or not 1 <= asked <= most:
            raise InputError(f"This graph cannot have {asked!r} communities; ask for 1 to {most:,}.")
        return int(asked), int(asked)
    if fixed := max(types, (previous and fixed_count(previous)) or 0):
        return min(fixed, most), fixed
    if previous is None:
        return usual_count(entities, relations), None
    return count_due(previous, entities, relations) or min(previous.communities, most), None
