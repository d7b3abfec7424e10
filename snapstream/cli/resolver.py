"""`snapstream resolver`, and the commands that read its answers: `show`, `explain` and `export resolved`."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapstream.cli.lifecycle import on_stop_signals, service
from snapstream.cli.options import AsJson, MetricsHost, MetricsPort
from snapstream.cli.settings import connected
from snapstream.errors import SettingsError
from snapstream.kafka.connection import Connection, variable

if TYPE_CHECKING:
    from snapstream.kafka.cluster import Cluster
    from snapstream.resolver.service.lookup import Lookup
    from snapstream.resolver.service.store import ResolverStore

commands = typer.Typer()
export = typer.Typer(name="export", help="Write what the topics hold to a file.", no_args_is_help=True)

RecordId = Annotated[str, typer.Argument(metavar="ID", help="A record's id, such as buy/5.")]
Store = Annotated[
    Path | None,
    typer.Option(
        help="The --state folder of `run` or `resolver`. It answers at once; the topics take a full read."
    ),
]


def _probability(threshold: float) -> float:
    if not 0 < threshold < 1:
        raise typer.BadParameter("a threshold is a probability between 0 and 1, such as 0.9.")
    return threshold


@commands.command()
@service
def resolver(
    connection: Connection,
    state: Annotated[
        Path, typer.Option(help="The folder for its store. If lost, it is rebuilt from the topics.")
    ],
    threshold: Annotated[
        float, typer.Option(callback=_probability, help="Records merge above this probability.")
    ] = 0.5,
    page: Annotated[bool, typer.Option(help="Serve the page and the JSON API.")] = True,
    page_host: Annotated[
        str, typer.Option(help="The page's address. Any but loopback needs a token.")
    ] = "127.0.0.1",
    page_port: Annotated[
        int, typer.Option(min=0, max=65535, help="Its port; 0 takes a free one and logs it.")
    ] = 0,
    page_token_file: Annotated[
        Path | None, typer.Option(help="A file that holds its token; or set SNAPSTREAM_PAGE_TOKEN.")
    ] = None,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
) -> None:
    """Decide which records are the same, keep `resolved` true, and serve the page. Run only one."""
    from snapstream.monitoring.server import monitored
    from snapstream.resolver.page.process import page_served
    from snapstream.resolver.page.settings import PageSettings
    from snapstream.resolver.service.loop import ResolverService
    from snapstream.tuning import tune_process

    settings = PageSettings(page_host, page_port, _token(page_token_file)) if page else None
    tune_process()
    with (
        ResolverService(connection, state, threshold) as running,
        monitored(metrics_host, metrics_port, running.health, running.readiness),
        page_served(connection, state, settings),
    ):
        on_stop_signals(running.stop)
        running.run()


def _token(path: Path | None) -> str:
    try:
        token = path.read_text().strip() if path else os.environ.get(variable("page_token"), "")
    except (OSError, UnicodeDecodeError) as error:
        raise SettingsError(f"Cannot read the page's token from {path}: {error}.") from None
    if path and not token:
        raise SettingsError(f"{path} is empty; put the page's token in it.")
    return token


@contextmanager
def _lookup(
    connection: Connection, folder: Path | None, read_topics: Callable[["Cluster"], "ResolverStore"]
) -> Iterator["Lookup"]:
    from snapstream.kafka.cluster import Cluster
    from snapstream.resolver.service.lookup import Lookup
    from snapstream.resolver.service.store import FILE_NAME, ResolverStore

    if folder is None:
        with Cluster(connection) as cluster, read_topics(cluster) as store:
            yield Lookup(store)
        return
    found = [each for each in (folder, folder / "resolver") if (each / FILE_NAME).is_file()]
    if not found:
        raise SettingsError(
            f"There is no resolver's store in {folder}; leave --store out to read the topics."
        )
    with ResolverStore(found[0], writable=False) as store, store.snapshot():
        yield Lookup(store)


@commands.command()
@connected
def show(
    connection: Connection,
    id: Annotated[str, typer.Argument(metavar="ID", help="A record's id, such as buy/5, or an entity's.")],
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most records to show.")] = 20,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Show a record's entity: its records, and the matches that hold it together."""
    from snapstream.resolver.service.from_topics import store_of_entity
    from snapstream.resolver.service.terminal import entity_lines

    with _lookup(connection, store, lambda cluster: store_of_entity(cluster, id)) as lookup:
        entity = lookup.entity(id, 0, limit)
    print(json.dumps(dataclasses.asdict(entity)) if as_json else "\n".join(entity_lines(entity)))


@commands.command()
@connected
def explain(
    connection: Connection, a: RecordId, b: RecordId, store: Store = None, as_json: AsJson = False
) -> None:
    """Say why two records are one entity, or why they were not matched or never met."""
    from snapstream.resolver.service.from_topics import store_of_all
    from snapstream.resolver.service.terminal import why_lines

    with _lookup(connection, store, store_of_all) as lookup:
        why, (score, _) = lookup.why(a, b), lookup.scored(lookup.live(a), lookup.live(b))
    print(json.dumps(dataclasses.asdict(why)) if as_json else "\n".join(why_lines(why, score)))


@export.command("resolved")
@connected
def export_resolved(
    connection: Connection,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A .csv file of source,id,entity; or .nt or .ttl, for owl:sameAs."
        ),
    ],
) -> None:
    """Write each live record's entity, as `resolved` has it."""
    from snapstream.files.csv_output import write_csv
    from snapstream.files.rdf import is_rdf, write_same_as
    from snapstream.kafka.cluster import Cluster
    from snapstream.resolver.service.from_topics import read_resolved

    with Cluster(connection) as cluster:
        rows = sorted(read_resolved(cluster).values(), key=lambda each: (each.source, len(each.id), each.id))
    if is_rdf(output):
        write_same_as(output, ((each.id, each.entity) for each in rows))
    else:
        write_csv(
            output, ["source", "id", "entity"], ((each.source, each.own_id, each.entity) for each in rows)
        )
    print(f"Wrote {len(rows):,} records in {len({each.entity for each in rows}):,} entities to {output}.")
