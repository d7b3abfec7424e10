"""Figures for `evaluate` and the docs."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from snapstream.errors import InputError
from snapstream.saving import written_whole

Panel = Callable[[Axes], None]

_MARKERS = "os^D"
_NAME_GAP = 0.025


def plot_format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in FigureCanvasBase.get_supported_filetypes() or not path.parent.is_dir():
        raise InputError(
            f"A plot cannot be saved as {path}; give a .png, .svg or .pdf in a folder that exists."
        )
    return suffix


def save_panels(path: Path, panels: Sequence[Panel]) -> None:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(7 * columns, 4.5 * rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        panel(axes)
        axes.grid(alpha=0.3)
        axes.legend()
    with written_whole(path) as file:
        figure.savefig(file, format=plot_format(path), dpi=120)


def accuracy_against_homophily(
    axes: Axes, graphs: Sequence[tuple[str, float]], accuracy: Mapping[str, Sequence[float]]
) -> None:
    """`graphs` gives each one's name and homophily, and `accuracy` each method's score on them."""
    for marker, (method, scores) in zip(_MARKERS, accuracy.items(), strict=False):
        axes.scatter([homophily for _, homophily in graphs], scores, marker=marker, label=method)
    name_at = -math.inf
    for place, (name, homophily) in sorted(enumerate(graphs), key=lambda each: each[1][1]):
        heights = [scores[place] for scores in accuracy.values()]
        # Graphs of like homophily stand close together, so names stand upright, apart, on a line to each.
        name_at = max(homophily, name_at + _NAME_GAP)
        axes.plot(
            [name_at, homophily, homophily], [0, min(*heights, 10), max(heights)], color="0.8", zorder=0
        )
        axes.text(name_at, -1, name, rotation=90, ha="center", va="top", size=7)
    axes.set_yticks(range(0, 101, 20))
    axes.set(
        xlabel="edge homophily of the best relation", ylabel="ACC (%)", xlim=(-0.03, 1.03), ylim=(-35, 105)
    )


def recall_against_share(axes: Axes, title: str, curves: Mapping[str, Mapping[str, Sequence[float]]]) -> None:
    """Each method's `shares` and `recalls`, in percent. The first method sets the range."""
    for marker, (method, curve) in zip(_MARKERS, curves.items(), strict=False):
        axes.plot(curve["shares"], curve["recalls"], marker=marker, label=method)
    axes.set(title=title, xlabel="share of known entities compared (%)", ylabel="recall (%)", ylim=(0, 102))
    axes.set_xlim(0, 1.2 * max(next(iter(curves.values()))["shares"]))
