"""From what waits on `entities`, the entities that a first model learns from: the kind that most are of."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from snapstream.errors import InputError
from snapstream.model.featuriser import Featuriser
from snapstream.model.parts import MAX_WIDTH
from snapstream.wire.entities import InputForm, decode_entities, parse_entity
from snapstream.wire.features import INDEX, VALUE, Sparse
from snapstream.wire.limits import Refusal
from snapstream.wire.parsing import pack
from snapstream.wire.records import Fetched, pack_origin
from trainer.graph.field_weights import WIDTH
from trainer.service.backlog import Waiting
from trainer.service.refresh import Recipe
from trainer.service.stored import Form, Stored

_FORMS_TRIED = 4
_SLICE_RECORDS = 4096


class FirstEntities(NamedTuple):
    form: Form
    space: str | None
    entities: list[Stored]


class NothingValid(InputError):
    """No entity that waits would pass a worker."""


def first_entities(waiting: Waiting, known: Form | None, recipe: Recipe) -> FirstEntities:
    """The others are left for the workers, which refuse each with its cause."""
    causes: Counter[str] = Counter()
    forms = [known] if known else _likely_forms(waiting)
    best = max(
        (_decoded(waiting, form, recipe, causes) for form in forms), key=lambda each: len(each.entities)
    )
    if not best.entities:
        raise NothingValid(causes.most_common(1)[0][0] if causes else "All have been deleted.")
    return best


def _likely_forms(waiting: Waiting) -> list[Form]:
    """Sparse rows that do not state their width get the next power of two: later ones may reach further."""
    votes: Counter[Form] = Counter()
    reaches: Counter[int] = Counter()
    for record in (record for records in waiting.records.values() for record in records if record.value):
        with suppress(Refusal):
            features = parse_entity(record.value or b"").features
            if features is None:
                votes[Form(None)] += 1
            elif not isinstance(features, Sparse):
                votes[Form(len(features) // (VALUE.itemsize if isinstance(features, bytes) else 1))] += 1
            elif features.width is not None:
                votes[Form(features.width)] += 1
            else:
                reaches[1 << _last_index(features).bit_length()] += 1
    widths = [width for width in reaches if width <= MAX_WIDTH]
    forms = [
        form for form, _ in votes.most_common() if form.takes_records or 0 < (form.width or 0) <= MAX_WIDTH
    ]
    return forms[:_FORMS_TRIED] + ([Form(max(widths))] if widths else []) or [Form(None)]


def _last_index(features: Sparse) -> int:
    indices: Any = features.indices
    if isinstance(indices, bytes):
        indices = np.frombuffer(indices, INDEX, len(indices) // INDEX.itemsize).tolist()
    return max(indices, default=0)


def _decoded(waiting: Waiting, form: Form, recipe: Recipe, causes: Counter[str]) -> FirstEntities:
    if form.width:
        taken = InputForm(form.width, space=recipe.space)
    else:
        taken = InputForm(WIDTH, Featuriser(WIDTH, {}, 1.0, recipe.ignore, ()).apply)
    newest: dict[str, tuple[Stored, str | None]] = {}
    for version, space in _versions(waiting, taken, causes):
        if version.id not in newest or newest[version.id][0].origin < version.origin:
            newest[version.id] = version, space
    live = [(entity, space) for entity, space in newest.values() if entity.attrs is not None]
    spaces = Counter(space for _, space in live)
    space = recipe.space or max(spaces, key=spaces.__getitem__, default=None) if form.width else None
    return FirstEntities(form, space, [each for each, own in live if not space or own in (None, space)])


def _versions(waiting: Waiting, form: InputForm, causes: Counter[str]) -> Iterator[tuple[Stored, str | None]]:
    for partition, records in waiting.records.items():
        for start in range(0, len(records), _SLICE_RECORDS):
            arrivals = decode_entities(
                [Fetched("", partition, [*records[start : start + _SLICE_RECORDS]])], form
            )
            causes.update(str(letter.refusal) for letter in arrivals.refused)
            for each, origin in zip(arrivals.entities, arrivals.origins, strict=True):
                features = None if each.features is None else pack(each.features)
                content = features, bytes(each.attrs), each.source or "", bool(each.distinct)
                yield Stored(each.id, pack_origin(origin), *content), each.space or None
            for _, (name, origin) in arrivals.deletions:
                yield Stored(name, pack_origin(origin)), None
