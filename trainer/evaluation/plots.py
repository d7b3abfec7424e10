"""Figures for `evaluate` and the docs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from snapstream.errors import InputError
from snapstream.files.output import written_whole

Panel = Callable[[Axes], None]

_MARKERS = "os^D"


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
    axes: Axes, homophily: Mapping[str, float], accuracy: Mapping[str, Mapping[str, float]]
) -> None:
    """`homophily` is by graph, and `accuracy` by method and then by graph."""
    for marker, (method, scores) in zip(_MARKERS, accuracy.items(), strict=False):
        axes.scatter(
            list(homophily.values()), [scores[name] for name in homophily], marker=marker, label=method
        )
    for place, name in enumerate(sorted(homophily, key=homophily.__getitem__)):
        heights = [scores[name] for scores in accuracy.values()]
        axes.vlines(homophily[name], min(heights), max(heights), color="0.8", zorder=0)
        # Names go above and below in turn, since graphs of like homophily stand close together.
        height, offset = (min(heights), -12) if place % 2 else (max(heights), 6)
        axes.annotate(
            name, (homophily[name], height), (0, offset), textcoords="offset points", ha="center", size=8
        )
    axes.set(
        xlabel="edge homophily of the best relation", ylabel="ACC (%)", xlim=(-0.03, 1.03), ylim=(0, 105)
    )


def recall_against_share(
    axes: Axes, title: str, curves: Mapping[str, tuple[Sequence[float], Sequence[float]]]
) -> None:
    """A curve is the shares compared and the recall at each, both in percent."""
    for marker, (method, (shares, recalls)) in zip(_MARKERS, curves.items(), strict=False):
        axes.plot(shares, recalls, marker=marker, label=method)
    axes.set(title=title, xlabel="share of known entities compared (%)", ylabel="recall (%)", ylim=(0, 102))
    axes.set_xlim(left=0)
