"""Waits until all that has been sent is in `resolved`."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import chain

from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.topics import TOPICS
from snapstream.operations.roles import RoleState, end_offsets, own_roles, read_state
from snapstream.registry.registry import Registry

_ASK_SECONDS = 0.2


def wait_until_resolved(
    cluster: Cluster,
    timeout: float | None = None,
    on_turn: Callable[[str], None] = lambda reason: None,
    with_links: bool = False,
) -> None:
    """Also waits for the linkers, if any run or `with_links`. `on_turn` is told what it waits for.

    Any time that is left then goes to a refresh that is due, since that can improve matches and links.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)

    def last_reason(reasons: Iterator[str]) -> str | None:
        for reason in reasons:
            if time.monotonic() > deadline:
                return reason
            on_turn(reason)
            time.sleep(_ASK_SECONDS)
        return None

    pipeline = _Pipeline(cluster, with_links)
    if reason := last_reason(pipeline.until_resolved()):
        raise SnapstreamError(f"Gave up waiting after {timeout:g} s: {reason}.")
    last_reason(pipeline.until_refreshed())


class _Pipeline:
    """Its methods yield what they wait for. Later sends do not count, so a busy stream is no obstacle."""

    def __init__(self, cluster: Cluster, with_links: bool) -> None:
        self._cluster, self._with_links = cluster, with_links
        self._roles = own_roles(cluster.connection)

    def until_resolved(self) -> Iterator[str]:
        cluster = self._cluster
        while not all(map(cluster.exists, TOPICS)):
            yield "the topics do not exist yet, and `snapstream run` makes them"
        self._sent = cluster.offsets("entities")
        yield from self._until_read("worker")
        # `run` starts the resolver only once the trainer has said whether it has known entities to load.
        while not cluster.committed(self._roles["resolver"].group, "er"):
            yield "no resolver has started"
        with Registry(cluster) as registry:
            while registry.catalogue.is_loading:
                yield "the trainer has not finished loading the known entities"
                registry.poll()
        yield from self._until_answered()

    def until_refreshed(self) -> Iterator[str]:
        for reason in chain(self._until_read("trainer"), self._until_idle("trainer")):
            if not self._state("trainer").running:
                return
            yield reason
        if self._is_quiet():
            yield from self._until_answered()

    def _until_answered(self) -> Iterator[str]:
        yield from self._until_read("matcher")
        yield from self._until_read("resolver")
        yield from self._until_idle("resolver")
        if self._with_links or self._state("linker").running:
            yield from self._until_read("linker")

    def _until_read(self, name: str) -> Iterator[str]:
        ends = end_offsets(self._cluster, self._roles[name])
        while (state := read_state(self._cluster, self._roles[name], ends)).lag:
            who = f"the {name} has" if state.running else f"no {name} is running, and there are"
            yield f"{who} {state.lag:,} records to go"

    def _until_idle(self, name: str) -> Iterator[str]:
        """On a stream that goes on, there is always more to learn from."""
        while (state := self._state(name)).busy_with and self._is_quiet():
            yield f"the {name} {'is' if state.running else 'stopped while'} {state.busy_with}"

    def _state(self, name: str) -> RoleState:
        return read_state(self._cluster, self._roles[name], {})

    def _is_quiet(self) -> bool:
        return self._sent == self._cluster.offsets("entities")
