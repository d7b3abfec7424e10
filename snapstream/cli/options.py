"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def _plain_name(source: str | None) -> str | None:
    if source is not None and (not source.strip() or "/" in source):
        raise typer.BadParameter("a source's name is not empty, and has no slash.")
    return source


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `snapstream train`.")]
Source = Annotated[
    str | None,
    typer.Option(
        callback=_plain_name, help="Where the records come from. With buy, the id 5 is sent as buy/5."
    ),
]
Distinct = Annotated[
    bool, typer.Option("--distinct", help="The source holds no two records of the same thing.")
]
IdColumn = Annotated[
    str | None, typer.Option(help="The column of ids, where it is not named id. '' numbers the rows.")
]
FeaturesColumn = Annotated[
    str | None, typer.Option(help="The Parquet list column of features, where there are several.")
]
MetricsHost = Annotated[str, typer.Option(help="The address for /metrics, /healthz and /readyz.")]
MetricsPort = Annotated[
    int, typer.Option(min=0, max=65535, help="Their port; 0 takes a free one and logs it.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
