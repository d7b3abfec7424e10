"""The default teacher: it learns how each relation links communities, alike or not."""

from trainer.teachers.auto.teacher import AutoTeacher

__all__ = ["AutoTeacher"]
