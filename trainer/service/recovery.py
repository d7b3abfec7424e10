"""Topics that were deleted and made again: telling them from other topics, and what restores them."""

import logging

from snapstream.errors import SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.model import Model
from snapstream.registry.registry import Registry
from snapstream.wire.models import Live
from trainer.service.store import Store

log = logging.getLogger(__name__)

WATCHED = ("er", "models", "edges", "entities", "graph")
_LIVE_COPY = "live.safetensors"


def remade_topics(cluster: Cluster, store: Store) -> dict[str, str]:
    """The new identity of each topic that is not the one that the store knows. A missing one differs too."""
    now = {name: cluster.identity(name) for name in WATCHED}
    return {name: identity for name, identity in now.items() if store.note(f"{name} topic") != identity}


def check_owner(cluster: Cluster, store: Store) -> None:
    """The topics are the store's own as long as one of them is still the same."""
    known = {name for name in WATCHED if store.note(f"{name} topic")}
    if known and known <= remade_topics(cluster, store).keys():
        raise SettingsError(
            f"{store.folder} holds the state of another er topic ({store.note('er topic')}); "
            "give a new --state folder."
        )


def take_up_topics(cluster: Cluster, store: Store) -> bool:
    """Forgets what the store knows of each topic that was made again. Returns whether `er` is one."""
    remade = set()
    for name, identity in remade_topics(cluster, store).items():
        if store.note(f"{name} topic"):
            remade.add(name)
            store.forget_offsets(cluster.connection.topic(name))
        store.set_note(f"{name} topic", identity)
    if "entities" in remade:
        store.set_note("learnt offsets", [])
    if "er" in remade:
        log.warning("The topic %s was made again; restoring its members.", cluster.connection.topic("er"))
        store.forget_places()
    return "er" in remade


def has_live_copy(store: Store) -> bool:
    return store.note("live") is not None and (store.folder / _LIVE_COPY).is_file()


def keep_live_copy(store: Store, model: Model, live: Live | None) -> None:
    if not has_live_copy(store) or store.note("live")["version"] != model.version:
        model.save(store.folder / _LIVE_COPY)
    store.set_note("live", {"version": model.version, "pinned": live is not None and live.pinned})
    store.commit()


def publish_live_copy(store: Store, registry: Registry, er_partitions: int) -> Live:
    model = Model.load(store.folder / _LIVE_COPY)
    log.warning("The models topic has lost the live model; publishing %s again.", model.version)
    registry.upload(model)
    live = Live(model.version, er_partitions, store.note("live")["pinned"])
    registry.record(live)
    return live
