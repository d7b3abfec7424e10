"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `snapstream train`.")]
FEATURES_HELP = "A .npy, .npz, .csv, .tsv or .parquet file."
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
