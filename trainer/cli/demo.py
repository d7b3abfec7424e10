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
        Path | None,
        typer.Argument(help="A graph folder, or records with a truth table; by default, DBLP-ACM's papers."),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep all running, with the page, until Ctrl-C.")
    ] = False,
    page_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port; 0 takes a free one.")
    ] = 0,
    communities: ClassesByDefault = None,
    seed: Seed = 0,
) -> None:
    """Go from raw records to entities, end to end, on an embedded broker unless --broker names one."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from snapstream.resolver.accuracy import truth_file
    from trainer.demo.pipeline import DemoPipeline
    from trainer.demo.records_demo import EXAMPLE, RecordsDemo

    if folder is None or truth_file(folder):
        run = RecordsDemo(folder or EXAMPLE).run
    else:
        from trainer.demo.graph_demo import demo_graph
        from trainer.demo.scenario import load_scenario

        run = partial(demo_graph, load_scenario(folder, seed))
    with DemoPipeline(connection, page_port if serve else None) as pipeline:
        print("", *run(pipeline, communities, seed), sep="\n")
        if connection:
            print(f"\nThe topics stay on your broker, under --prefix {pipeline.connection.prefix}.")
        if serve:
            pipeline.serve()
