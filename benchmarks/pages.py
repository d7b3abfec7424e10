"""Measured figures go into the docs between markers, so that none is typed by hand."""

from pathlib import Path

from matplotlib.figure import Figure

from snapstream.saving import written_whole
from tests.support.needs import ROOT
from trainer.evaluation.text import text_table

PAGE = ROOT / "docs/performance.md"


def replace_section(page: Path, section: str, text: str) -> None:
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    above, rest = page.read_text(encoding="utf-8").split(start)
    with written_whole(page) as file:
        file.write(f"{above}{start}\n\n{text}\n\n{end}{rest.split(end)[1]}".encode())


def show_table(rows: list[list[str]], page: Path | None, section: str) -> None:
    """The first row is the header."""
    text = text_table(rows[0], rows[1:])
    print(text, end="\n\n", flush=True)
    if page:
        replace_section(page, section, text)


def rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}"


def draw_bars(rates: dict[str, float], unit: str, path: Path) -> None:
    """The first is ours."""
    figure = Figure(figsize=(7, 2.2), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(rates), list(rates.values()), color=["tab:blue"] + ["silver"] * (len(rates) - 1))
    axes.bar_label(bars, list(map(rounded, rates.values())), padding=3)
    axes.invert_yaxis()
    axes.set(xlabel=unit, xticks=[], xmargin=0.15)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=120)
