"""Who made the live model and how, since no automatic refresh may undo a user's choice."""

from msgspec.structs import replace

from snapstream.model import Model
from snapstream.model.made import Made
from snapstream.wire.models import Catalogue
from trainer.service.refresh import Recipe
from trainer.service.store import Store


def how_made(model: Model, catalogue: Catalogue, store: Store, recipe: Recipe) -> Made | None:
    """What the model says of itself. One of the trainer's own also follows a later `--communities`."""
    made = model.made
    if made is None:
        # Decided once, since the models topic keeps only the last request.
        if store.note("own model of format 1") is None:
            store.set_note("own model of format 1", model.version if _was_trained_here(catalogue) else "")
        if store.note("own model of format 1") != model.version:
            return None
        made = Made(recipe.teacher, bool(recipe.guide), None, "trainer")
    return (
        replace(made, fixed_count=recipe.communities) if recipe.communities and made.by == "trainer" else made
    )


def _was_trained_here(catalogue: Catalogue) -> bool:
    """A file of format 1 does not say, but every publish and rollback has left its request in the pointer."""
    live, request = catalogue.live, catalogue.request
    if live is None or not live.request:
        return live is not None
    return request is not None and (request.id, request.action) == (live.request, "full") and not live.refusal


def why_not_retrain(made: Made | None, recipe: Recipe) -> str | None:
    """What a full refresh by this recipe would undo, if anything."""
    if made is None or made.by != "trainer":
        return "it was published, not trained here"
    return made.undone_by(recipe.teacher, bool(recipe.guide))
