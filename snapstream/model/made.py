"""How a model was made, so that no automatic refresh undoes a user's choice."""

from typing import Annotated

import msgspec


class Made(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    teacher: str
    """Either auto, snapkg, or the name of the class of the user's own."""
    guided: bool
    fixed_count: Annotated[int, msgspec.Meta(ge=1)] | None
    """The number of communities, if the user or a guide's types chose it. A tiny graph may have fewer."""
    by: str = "user"
    """Who ran the last full training: the user, or the trainer service as "trainer"."""

    def undone_by(self, teacher: str, guided: bool) -> str | None:
        """What a full training with that teacher, and with a guide or none, would lose."""
        if self.guided and not guided:
            return "it was trained with a guide"
        if self.teacher != teacher:
            return f"it was taught by {self.teacher}, not {teacher}"
        return None
