"""What a caller asks of training, checked and completed."""

from numbers import Integral
from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.model import Model
from snapstream.model.parts import MAX_RELATIONS
from trainer.communities.count import count_due, fixed_count, most_communities, usual_count
from trainer.graph.graph import Graph
from trainer.teachers.auto.guide import Guide


def check_inputs(graph: Graph, seed: int, previous: Model | None) -> None:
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


def check_space(graph: Graph, space: str | None, previous: Model | None) -> None:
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


def learnable(graph: Graph, previous: Model | None) -> Graph:
    """Fields that were left out stay out, unless the graph names its own."""
    if previous and previous.ignored and not graph.ignored:
        graph = graph.ignoring(previous.ignored)
    if graph.takes_records and not graph.features.nnz:
        raise InputError("No record has anything to compare; give fields that are filled in and not ignored.")
    return graph


def community_count(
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


def guided_rows(guide: Any, graph: Graph, count: int) -> np.ndarray | None:
    if guide is None:
        return None
    checked = Guide(guide)
    checked.check(len(graph), count)
    return checked.known
