"""Entity ids that last through merges and splits."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def stable_ids(
    clusters: Sequence[Sequence[str]],
    entity_of: Mapping[str, str],
    age: Callable[[str], Any],
    new_id: Callable[[str], str],
) -> list[str]:
    """An entity id for each cluster of record ids.

    The larger entity keeps its id in a merge, the largest part in a split, and the older on a tie.
    `entity_of` gives the entity that a record had, and `clusters` must hold every live record of those
    entities. `age` orders records, oldest first. `new_id` makes an id from a cluster's oldest record; it
    must not return one that is in use.
    """
    claims = []
    for number, members in enumerate(clusters):
        known = sorted((age(member), member) for member in members if member in entity_of)
        oldest = {entity_of[member]: (born, member) for born, member in reversed(known)}
        shares = Counter(entity_of[member] for _, member in known)
        claims += [(-share, oldest[entity], number, entity) for entity, share in shares.items()]

    kept: dict[int, str] = {}
    taken = set()
    for _, _, number, entity in sorted(claims):
        if number not in kept and entity not in taken:
            kept[number] = entity
            taken.add(entity)
    return [
        kept[number] if number in kept else new_id(min(members, key=lambda member: (age(member), member)))
        for number, members in enumerate(clusters)
    ]
