"""Arguments and options that several of the trainer's commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Folder = Annotated[Path, typer.Argument(help="A graph folder.")]
TeacherName = Annotated[
    Literal["auto", "snapkg"],
    typer.Option(help="auto learns each relation's pattern; snapkg is as published."),
]
Guide = Annotated[Path | None, typer.Option(help="A table of id,label for a few entities of known type.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="FIELD", help="A field of the records to leave out. Repeat it for more."),
]
Space = Annotated[
    str | None,
    typer.Option(
        help="A name for the vectors' feature space, such as the encoder's, to check senders against."
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")]
ClassesByDefault = Annotated[
    int | None,
    typer.Option(min=1, help="How many. By default the classes, or the square root of the entity count."),
]
