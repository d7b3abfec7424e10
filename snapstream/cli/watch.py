"""`snapstream tail` and `snapstream status`."""

import json
import sys
import time
from datetime import timedelta
from itertools import islice
from typing import Annotated, Any, Literal

import typer

from snapstream.cli.options import AsJson
from snapstream.cli.settings import connected
from snapstream.kafka.connection import Connection

_WATCH_SECONDS = 2


@connected
def tail(
    connection: Connection,
    topic: Annotated[Literal["er", "lp", "dlq", "matches"], typer.Argument(help="The topic to print.")],
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on with new records until Ctrl-C.")
    ] = False,
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=0, help="Start this many records before the end of each partition."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=0, help="Stop after this many records.")] = None,
) -> None:
    """Print a topic's records as JSON lines."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.tail import tail_records
    from snapstream.wire.display import json_line

    with Cluster(connection) as cluster:
        for record in islice(tail_records(cluster, topic, last, follow), limit):
            print(json_line(topic, record), flush=follow)


@connected
def status(
    connection: Connection,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Print it again every two seconds.")] = False,
) -> None:
    """Show the workers, their lag, the live model, the hottest communities and the refusals."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.kafka.status import read_status

    with Cluster(connection) as cluster:
        while True:
            found = read_status(cluster)
            if watch and not as_json and sys.stdout.isatty():
                print("\033[2J\033[H", end="")
            print(json.dumps(found) if as_json else _as_text(found), flush=True)
            if not watch:
                return
            time.sleep(_WATCH_SECONDS)


def _as_text(found: dict[str, Any]) -> str:
    model = "none"
    if live := found["model"]:
        age = timedelta(seconds=round(time.time() - live["published"]))
        model = f"{live['version']}{' (pinned)' if live['pinned'] else ''}, {live['features']} features, "
        model += f"{live['communities']} communities, published {age} ago"
    if found["pending_request"]:
        model += f"; a {found['pending_request']} request waits for the trainer"
    hottest = (f"{each['community']} ({each['share']:.1%})" for each in found["hottest_communities"])
    refusals = (f"{code} {count:,}" for code, count in found["refusals"].items())
    return "\n".join(
        [
            f"Model     {model}",
            f"Workers   {len(found['workers'])}",
            *(f"          {each['host']}: partitions {each['partitions']}" for each in found["workers"]),
            f"Lag       {found['total_lag']:,}",
            *(f"          partition {number}: {lag:,}" for number, lag in found["lag"].items() if lag),
            f"Hottest   {', '.join(hottest) or 'none'}",
            f"Refusals  {', '.join(refusals) or 'none'}",
        ]
    )
