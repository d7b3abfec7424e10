"""Lookups as lines of text. Whatever came from a record is stripped of what a terminal would act on."""

from collections.abc import Iterator

from snapstream.resolver.explanation import Explanation, shortened
from snapstream.resolver.service.views import EntityView, Why

_WIDTH = 2200


def entity_lines(entity: EntityView) -> Iterator[str]:
    return (shortened(line, _WIDTH) for line in _entity_lines(entity))


def _entity_lines(entity: EntityView) -> Iterator[str]:
    more = f", of which {len(entity.records):,} are shown" if len(entity.records) < entity.size else ""
    counted = f"{entity.size:,} record{'s' * (entity.size > 1)}{more}"
    yield f"Entity {entity.entity} has {counted}." if entity.entity else "This record is not resolved yet."
    width = min(24, max((len(name) for each in entity.records for name in each.fields), default=0))
    for record in entity.records:
        yield from ("", record.id)
        yield from (f"  {name:{width}}  {shortened(text, 100)}" for name, text in record.fields.items())
    for heading, pairs in [("Matches", entity.pairs), ("Alike, but kept apart", entity.near_misses)]:
        if pairs:
            yield from ("", heading)
            yield from (f"  {each.probability:.2f}  {each.a} and {each.b}" for each in pairs)
    if entity.verdicts:
        yield from ("", "Verdicts")
        for each in entity.verdicts:
            yield f"  {each.a} and {each.b} are {'the same' if each.same else 'different'}"


def why_lines(why: Why, score: Explanation) -> Iterator[str]:
    outcome = f"one entity, {why.a.entity}" if why.together else "not in one entity"
    lines = [f"{why.a.id} and {why.b.id} are {outcome}.", why.reason, "", *str(score).split("\n")[1:]]
    lines.append(f"That is a probability of {why.probability:.3f}; the threshold is {why.threshold:g}.")
    return (shortened(line, _WIDTH) for line in lines)
