"""`snapstream tail`, `snapstream status` and `snapstream wait`."""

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
_REMINDER_SECONDS = 10

Printable = Literal["entities", "edges", "er", "lp", "dlq", "matches", "resolved", "verdicts", "links"]


@connected
def tail(
    connection: Connection,
    topic: Annotated[Printable, typer.Argument(help="The topic to print.")],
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
    from snapstream.operations.tail import tail_records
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
    """Show each role and its lag, the live model, the hottest communities and the refusals."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.operations.status import read_status

    with Cluster(connection) as cluster:
        while True:
            found = read_status(cluster)
            if watch and not as_json and sys.stdout.isatty():
                print("\033[2J\033[H", end="")
            print(json.dumps(found) if as_json else _as_text(found), flush=True)
            if not watch:
                return
            time.sleep(_WATCH_SECONDS)


@connected
def wait(
    connection: Connection,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Give up after this many seconds, and exit 1.")
    ] = None,
) -> None:
    """Wait until all that was sent is in `resolved`, and in `links` if a linker runs."""
    from snapstream.kafka.cluster import Cluster
    from snapstream.operations.wait import wait_until_resolved

    next_reminder = time.monotonic() + _REMINDER_SECONDS

    def remind(reason: str) -> None:
        nonlocal next_reminder
        if time.monotonic() > next_reminder:
            next_reminder += _REMINDER_SECONDS
            print(f"Waiting: {reason}.", file=sys.stderr, flush=True)

    with Cluster(connection) as cluster:
        wait_until_resolved(cluster, timeout, remind)


def _role_line(role: dict[str, Any]) -> str:
    state = [f"{role['running']} running" if role["running"] else "NOT RUNNING"]
    state.append(f"{role['lag']:,} records behind" if role["lag"] else "up to date")
    if role["running"] and role["busy_with"]:
        state.append(role["busy_with"])
    if role["role"].endswith("consumer"):
        return f"Group     {role['group']!r}, an {role['role']}: {', '.join(state)}"
    return f"{role['role'].capitalize():<10}{', '.join(state)}"


def _as_text(found: dict[str, Any]) -> str:
    model = "none"
    if live := found["model"]:
        age = timedelta(seconds=round(time.time() - live["published"]))
        takes = "records" if live["takes"] == "records" else f"{live['features']} features"
        model = f"{live['version']}{' (pinned)' if live['pinned'] else ''}, {takes}, "
        model += f"{live['communities']} communities, published {age} ago"
    if found["pending_request"]:
        model += f"; a {found['pending_request']} request waits for the trainer"
    hottest = (f"{each['community']} ({each['share']:.1%})" for each in found["hottest_communities"])
    refusals = (f"{code} {count:,}" for code, count in found["refusals"].items())
    return "\n".join(
        [
            f"Model     {model}",
            *map(_role_line, found["roles"]),
            f"Hottest   {', '.join(hottest) or 'none'}",
            f"Refusals  {', '.join(refusals) or 'none'}",
            *(f"Warning   {warning}" for warning in found["warnings"]),
        ]
    )
