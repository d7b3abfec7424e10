"""Waits until all that has been sent is in `resolved`."""

import time
from collections.abc import Callable, Iterator

from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.topics import TOPICS
from snapstream.operations.roles import Role, end_offsets, own_roles, read_state
from snapstream.registry.registry import Registry

_ASK_SECONDS = 0.2


def wait_until_resolved(
    cluster: Cluster,
    timeout: float | None = None,
    on_turn: Callable[[str], None] = lambda reason: None,
    with_links: bool = False,
) -> None:
    """Also waits for the linkers, if any run or `with_links`. `on_turn` is told what it waits for."""
    began = time.monotonic()
    for reason in _reasons(cluster, with_links):
        if timeout is not None and time.monotonic() - began > timeout:
            raise SnapstreamError(f"Gave up waiting after {timeout:g} s: {reason}.")
        on_turn(reason)
        time.sleep(_ASK_SECONDS)


def _reasons(cluster: Cluster, with_links: bool) -> Iterator[str]:
    """Each role must finish what the one before it had written by then, so later sends do not count."""
    while not all(map(cluster.exists, TOPICS)):
        yield "the topics do not exist yet, and `snapstream run` makes them"
    roles = own_roles(cluster.connection)
    sent = cluster.offsets("entities")
    yield from _until_done(cluster, roles["worker"])
    # `run` starts the resolver only once the trainer has said whether it has known entities to load.
    while not cluster.committed(roles["resolver"].group, "er"):
        yield "no resolver has started"
    with Registry(cluster) as registry:
        while registry.catalogue.is_loading:
            yield "the trainer has not finished loading the known entities"
            registry.poll()
    yield from _until_done(cluster, roles["matcher"])
    yield from _until_done(cluster, roles["resolver"])
    # Its answers settle once it has learnt from them all, but on a stream that goes on, it is never done.
    while (state := read_state(cluster, roles["resolver"], {})).busy_with and sent == cluster.offsets(
        "entities"
    ):
        yield f"the resolver {'is' if state.running else 'stopped while'} {state.busy_with}"
    if with_links or cluster.members(roles["linker"].group):
        yield from _until_done(cluster, roles["linker"])


def _until_done(cluster: Cluster, role: Role) -> Iterator[str]:
    ends = end_offsets(cluster, role)
    while (state := read_state(cluster, role, ends)).lag:
        who = f"the {role.name} has" if state.running else f"no {role.name} is running, and there are"
        yield f"{who} {state.lag:,} records to go"
