"""`snapstream datasets`: public graphs to try."""

from pathlib import Path
from typing import Annotated

import typer

datasets = typer.Typer(name="datasets", help="Public benchmark graphs.", no_args_is_help=True)


@datasets.command()
def fetch(
    name: Annotated[str, typer.Argument(help="acm, texas or wisconsin.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to write; NAME by default.")
    ] = None,
    mirror: Annotated[
        str, typer.Option(help="The server that has each file at REPO/COMMIT/PATH.")
    ] = "https://raw.githubusercontent.com",
) -> None:
    """Download a graph from its pinned origin, check its SHA-256, and write it as a graph folder."""
    from trainer.graph import datasets as public

    folder = output or Path(name)
    graph = public.fetch(name, folder, mirror)
    print(f"Wrote {folder}: {graph}\nPlease cite: {public.DATASETS[name].citation}")
