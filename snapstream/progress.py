"""Progress bars on stderr. Library code calls `track`; a command turns the bars on with `shown`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Step = TypeVar("Step")

_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


@contextmanager
def shown() -> Iterator[None]:
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterator[Step]:
    bars = _bars.get()
    if bars is None:
        yield from steps
        return
    task = bars.add_task(description, total=total)
    try:
        yield from bars.track(steps, total=total, task_id=task)
    finally:
        bars.remove_task(task)
