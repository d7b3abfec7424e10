"""`snapstream link` and `snapstream export links`."""

from pathlib import Path
from typing import Annotated

import typer

from snapstream.cli.lifecycle import on_stop_signals, service
from snapstream.cli.options import MetricsHost, MetricsPort
from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection

Top = Annotated[int, typer.Option(min=1, max=100, help="The most links to report for an arrival.")]
Relations = Annotated[
    list[str] | None,
    typer.Option("--relation", help="Rank only this relation, in both directions. Give it again for more."),
]
LinksFile = Annotated[Path, typer.Option("--output", "-o", help="The .csv, .nt or .ttl file to write.")]
MinScore = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Leave out links below this score. [default: 0 for CSV, 0.5 for RDF]"),
]

commands = typer.Typer()
export = typer.Typer(name="export", help="Write what the topics hold to a file.", no_args_is_help=True)
commands.add_typer(export)


@commands.command()
@service
def link(
    connection: Connection,
    top: Top = 10,
    relation: Relations = None,
    group: Annotated[str | None, typer.Option(help="The consumer group. [default: PREFIX.linkers]")] = None,
    idle_timeout: Annotated[
        float | None, typer.Option(min=0, help="Exit after this many seconds without a record.")
    ] = None,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
) -> None:
    """Write each arrival's likeliest links to `links`. Start more of them to scale."""
    from snapstream.linking.service import LinkerService, LinkerSettings
    from snapstream.monitoring.server import monitored
    from snapstream.tuning import tune_process

    tune_process()
    settings = LinkerSettings(group or connection.linker_group, top, relation or [], idle_timeout)
    with (
        LinkerService(connection, settings) as linker,
        monitored(metrics_host, metrics_port, linker.health, linker.readiness),
    ):
        on_stop_signals(linker.stop)
        linker.run()


@export.command("links")
@connected
def export_links(connection: Connection, output: LinksFile, min_score: MinScore = None) -> None:
    """Write id,relation,inverse,partner,score for each arrival's newest links."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.linking.export import write_links
    from snapstream.linking.reading import read_links

    with Cluster(connection) as cluster:
        answers = read_links(cluster)
    count = write_links(output, sorted(answers.items(), key=lambda each: each[0]), min_score)
    print(f"Wrote {count:,} links of {len(answers):,} entities to {output}.")
