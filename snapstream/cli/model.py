"""`snapstream model`: publish, list, roll back and refresh."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from snapstream.cli.options import AsJson, ModelFile
from snapstream.cli.settings import connected
from snapstream.errors import ModelError
from snapstream.kafka.connection import Connection

if TYPE_CHECKING:
    from snapstream.registry.registry import Registry
    from snapstream.wire.models import Request

model = typer.Typer(name="model", help="Publish, list, roll back and refresh models.", no_args_is_help=True)

_LISTED = "{version}  {published}  {features} features  {communities} communities  {bytes:,} bytes "
Wait = Annotated[float, typer.Option(min=0, help="Seconds to wait for the trainer to act.")]


@contextmanager
def _registry(connection: Connection) -> Iterator["Registry"]:
    from snapstream.kafka.cluster import Cluster
    from snapstream.registry.registry import Registry

    with Cluster(connection) as cluster:
        cluster.require("models")
        with Registry(cluster) as registry:
            yield registry


def _report(registry: "Registry", request: "Request", wait: float) -> None:
    deadline = time.monotonic() + wait
    while registry.catalogue.pending == request and time.monotonic() < deadline:
        registry.poll(0.2)
    live = registry.catalogue.live
    if registry.catalogue.pending == request:
        print("The request is queued: `snapstream trainer` carries it out, now or when it next runs.")
    elif live is None or live.request != request.id:
        raise ModelError("A later request took the place of this one; see `snapstream model list`.")
    elif live.refusal:
        raise ModelError(f"The trainer kept model {live.version}: {live.refusal}")
    else:
        print(f"Model {live.version} is live{', and pinned' if live.pinned else ''}.")


@model.command()
@connected
def publish(
    connection: Connection,
    path: ModelFile,
    wait: Wait = 10,
) -> None:
    """Store a model in Kafka and make it live. Running workers change over between batches."""
    from snapstream.model import Model

    trained = Model.load(path)
    with _registry(connection) as registry:
        registry.upload(trained)
        print(f"Published model {trained.version}.")
        _report(registry, registry.order("publish", trained.version), wait)


@model.command("list")
@connected
def list_models(connection: Connection, as_json: AsJson = False) -> None:
    """List the stored models, the newest last."""
    with _registry(connection) as registry:
        catalogue = registry.catalogue
    live = catalogue.live
    rows = [
        {
            "version": manifest.version,
            "published": datetime.fromtimestamp(manifest.published, UTC).isoformat(timespec="seconds"),
            "features": manifest.width,
            "communities": manifest.communities,
            "bytes": manifest.size,
            "live": manifest == catalogue.live_manifest,
            "pinned": manifest == catalogue.live_manifest and bool(live and live.pinned),
            "incomplete": not manifest.complete,
        }
        for manifest in catalogue.by_age
    ]
    if as_json:
        print(json.dumps(rows))
        return
    for row in rows:
        marks = " ".join(mark for mark in ("live", "pinned", "incomplete") if row[mark])
        print(_LISTED.format(**row), marks)
    if not rows:
        print("No model has been published.")


@model.command()
@connected
def rollback(
    connection: Connection,
    version: Annotated[str | None, typer.Argument(help="By default, the one that was live before.")] = None,
    wait: Wait = 10,
) -> None:
    """Go back to an earlier model, and pin it until the next `model publish` or `model refresh`."""
    with _registry(connection) as registry:
        live = registry.catalogue.live
        if version is None:
            if not (live and live.earlier):
                raise ModelError("No model was live before this one; name one from `snapstream model list`.")
            version = live.earlier[-1]
        registry.check_width(registry.load(version))
        _report(registry, registry.order("rollback", version), wait)


@model.command()
@connected
def refresh(
    connection: Connection,
    full: Annotated[
        bool, typer.Option("--full", help="Train again, instead of refitting centroids and routes.")
    ] = False,
    wait: Wait = 60,
) -> None:
    """Ask the trainer for a refresh now."""
    with _registry(connection) as registry:
        _report(registry, registry.order("full" if full else "light"), wait)
