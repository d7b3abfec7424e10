"""Teachers learn communities from features and edges."""

from typing import Any

from snapstream.errors import InputError
from trainer.teachers.fixed import FixedEmbeddings
from trainer.teachers.interface import Lesson, Teacher

__all__ = ["FixedEmbeddings", "Lesson", "Teacher", "choose_teacher"]


def choose_teacher(teacher: str | Teacher, guide: Any = None) -> Teacher:
    """The built-in teacher of that name, or the caller's own object. Only `auto` takes a guide."""
    if teacher == "auto":
        from trainer.teachers.auto import AutoTeacher

        return AutoTeacher(guide)
    if teacher != "snapkg" and (isinstance(teacher, type) or not callable(getattr(teacher, "teach", None))):
        raise InputError(
            f"{teacher!r} is not a teacher; choose auto or snapkg, "
            "or pass an object with a teach(graph, communities, seed) method."
        )
    if guide is not None:
        raise InputError("Only the auto teacher follows a guide; choose auto, or leave the guide out.")
    if isinstance(teacher, str):
        from trainer.teachers.snapkg import SnapKgTeacher

        return SnapKgTeacher()
    return teacher
