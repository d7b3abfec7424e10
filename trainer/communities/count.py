"""How many communities a graph should have. This is cheap to import and to call."""

from snapstream.model import Model
from snapstream.model.parts import MAX_COMMUNITIES, MAX_TABLE_ROWS

SLACK = 1.3
"""The count changes once it is off by this factor, so when the graph's size is off by its square."""


def most_communities(entities: int, relations: int) -> int:
    return min(entities, MAX_COMMUNITIES, MAX_TABLE_ROWS // max(2 * relations, 1))


def usual_count(entities: int, relations: int = 0) -> int:
    return min(round(entities**0.5), most_communities(entities, relations))


def fixed_count(model: Model) -> int | None:
    """A model of format 1 does not say, so its count may be the user's choice, and stays."""
    return model.made.fixed_count if model.made else model.communities


def count_due(model: Model, entities: int, relations: int | None = None) -> int | None:
    """The number of communities that the next refresh will give so many entities, if it is a new one."""
    if not entities or model.made is None or model.made.guided:
        return None
    relations = len(model.relations) if relations is None else relations
    if model.made.fixed_count:
        count = min(model.made.fixed_count, most_communities(entities, relations))
        return None if count == model.communities else count
    count = usual_count(entities, relations)
    return None if count / SLACK < model.communities < count * SLACK else count
