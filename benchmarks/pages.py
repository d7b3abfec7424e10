"""Measured figures go into the docs between markers, so that none is typed by hand."""

from pathlib import Path

from snapstream.files.output import written_whole
from trainer.evaluation.text import text_table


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
