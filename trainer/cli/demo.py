"""`snapstream demo`."""

import signal
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection
from trainer.cli.options import ClassesByDefault, Seed


@partial(connected, optional=True)
def demo(
    connection: Connection | None,
    folder: Annotated[
        Path | None, typer.Argument(help="A graph folder; by default, the bundled DBLP-ACM papers.")
    ] = None,
    communities: ClassesByDefault = None,
    seed: Seed = 0,
) -> None:
    """Train, stream and match end to end, on an embedded broker unless --broker names one."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from snapstream import progress
    from trainer.demo.pipeline import demo_topics, say, stream
    from trainer.demo.report import Readback
    from trainer.demo.scenario import EXAMPLE, load_scenario
    from trainer.training import train

    scenario = load_scenario(folder or EXAMPLE, seed)
    with demo_topics(connection) as cluster:
        say(f"Training on {scenario.known!r}.")
        with progress.shown():
            model = train(scenario.known, communities or scenario.classes, seed).model
        stream(cluster, scenario, model)
        readback = Readback(cluster, scenario, model)
    readback.prove()
    print("", *readback.lines(), sep="\n")
    if connection:
        print(f"\nThe topics stay on your broker, under --prefix {cluster.connection.prefix}.")
