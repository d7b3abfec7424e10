"""Learn communities from a multi-relation graph, and distil them into a snapstream model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.graph.graph import Graph
    from trainer.teachers.interface import Lesson, Teacher
    from trainer.training import Fit, train

# Imported on first use, so that `snapstream --help` does not load torch.
_HOMES = {
    "Fit": "trainer.training",
    "Graph": "trainer.graph.graph",
    "Lesson": "trainer.teachers.interface",
    "Teacher": "trainer.teachers.interface",
    "train": "trainer.training",
}
__all__ = ["Fit", "Graph", "Lesson", "Teacher", "train"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
