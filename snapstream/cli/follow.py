"""`snapstream follow`."""

from typing import TYPE_CHECKING, Annotated

import typer

from snapstream.cli.lifecycle import on_stop_signals, service
from snapstream.cli.options import Distinct, MetricsHost, MetricsPort, Source
from snapstream.errors import SettingsError
from snapstream.kafka.connection import Connection

if TYPE_CHECKING:
    from snapstream.operations.follow_formats import AvroDecoder

commands = typer.Typer()


@commands.command()
@service
def follow(
    connection: Connection,
    topic: Annotated[str, typer.Argument(help="Your topic of JSON, Debezium change events or Avro.")],
    id: Annotated[
        list[str] | None,
        typer.Option(
            help="The field that holds the id; repeat for a compound one. [default: a change event's key; "
            "else the field id; else the key]"
        ),
    ] = None,
    source: Source = None,
    distinct: Distinct = False,
    field: Annotated[
        list[str] | None, typer.Option(help="A field to keep; repeat for more. [default: all]")
    ] = None,
    edge: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD[=SOURCE]",
            help="A field that holds ids of other records, of this source or the one named; repeat for more.",
        ),
    ] = None,
    schema_registry: Annotated[
        str | None,
        typer.Option(metavar="URL", help="For Avro. With a password in it, set its variable instead."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="The consumer group. [default: PREFIX.follow.TOPIC]")
    ] = None,
    metrics_host: MetricsHost = "127.0.0.1",
    metrics_port: MetricsPort = 0,
) -> None:
    """Send the records of a topic of your own, with its updates and deletes. Start more to scale."""
    from snapstream.monitoring.server import monitored
    from snapstream.operations.follow import Follower, FollowSettings
    from snapstream.operations.follow_changes import FieldRoles

    if distinct and source is None:
        raise SettingsError("--distinct speaks of a source; name it with --source.")
    edges = {}
    for name, given, its_source in (each.partition("=") for each in edge or ()):
        if not name:
            raise SettingsError("Give --edge a field's name, as in --edge employer=firms.")
        edges[name] = its_source if given else source
    settings = FollowSettings(
        topic,
        group or f"{connection.prefix}.follow.{topic}",
        FieldRoles(id or (), field or (), edges, source),
        distinct,
        _avro(schema_registry) if schema_registry else None,
    )
    follower = Follower(connection, settings)
    on_stop_signals(follower.stop)
    with monitored(metrics_host, metrics_port, follower.health, follower.readiness):
        follower.run()


def _avro(url: str) -> "AvroDecoder":
    try:
        from snapstream.operations.follow_avro import RegistryAvro
    except ImportError as error:
        raise SettingsError(f"{error}: to read Avro, install snapstream[avro].") from None
    return RegistryAvro.at(url)
