"""A reconstruction of SNAP-KG's teacher (Lin, Amiri and Seneviratne), from arXiv 2609.12356."""

from trainer.teachers.snapkg.teacher import SnapKgTeacher

__all__ = ["SnapKgTeacher"]
