"""From the records of `er` to the newest version of each record in the store."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from snapstream.kafka.cluster import Cluster
from snapstream.registry.registry import Registry
from snapstream.resolver.service.store import DELETED, WAITING, ResolverStore, StoredRecord
from snapstream.wire.er import ErRecord, decode_er
from snapstream.wire.parsing import pack
from snapstream.wire.records import GRAPH_ORIGIN, Origin, Record, pack_origin, unpack_origin

log = logging.getLogger(__name__)


def is_version(origin: Origin, record: StoredRecord) -> bool:
    """Whether the record is live, and this is its newest version."""
    return record.state != DELETED and origin == unpack_origin(record.origin)


def is_ahead(origin: Origin, record: StoredRecord | None) -> bool:
    """Whether `er` has yet to bring this version."""
    return record is None or origin > unpack_origin(record.origin)


class Ingested(NamedTuple):
    arrivals: list[StoredRecord]
    """New versions that the matchers will answer."""
    members: list[StoredRecord]
    """New versions that they will not, such as a graph folder's."""
    deleted: list[StoredRecord]


def feature_width(cluster: Cluster) -> int:
    """0 while there is no model. One is stored before any record of `er`, and all have the same width."""
    with Registry(cluster) as registry:
        catalogue = registry.catalogue
    manifest = catalogue.live_manifest or next(reversed(catalogue.by_age), None)
    return manifest.width if manifest else 0


def newest_versions(records: Iterable[Record], width: int) -> dict[str, ErRecord]:
    """A null value is passed over: it only moves an entity, and a delete has a record of its own."""
    newest: dict[str, ErRecord] = {}
    for record in records:
        if record.value is None:
            continue
        message = decode_er(record, width)
        if not isinstance(message, ErRecord) or min(message.origin) < 0:
            log.error("Skipping offset %d of the er topic: snapstream did not write it.", record.offset)
            continue
        before = newest.get(message.id)
        if before is None or message.origin > before.origin or _is_known(before):
            newest[message.id] = message
    return newest


def _is_known(message: ErRecord) -> bool:
    """An edited graph folder has no newer origin to give, so there the content counts."""
    return message.origin == GRAPH_ORIGIN


def ingest(store: ResolverStore, newest: dict[str, ErRecord]) -> Ingested:
    stored, next_row = store.by_id(newest), store.next_row()
    known = store.contents(stored[name].row for name in stored if _is_known(newest[name]))
    found, contents, outdated = Ingested([], [], []), [], []
    for name, message in newest.items():
        origin, before = pack_origin(message.origin), stored.get(name)
        if before and (origin < before.origin or (origin == before.origin and before.row not in known)):
            continue
        content = bytes(message.attrs), None if message.features is None else pack(message.features)
        facts = message.source, message.distinct
        if before and known.get(before.row) == content and (before.source, before.distinct) == facts:
            continue
        record = StoredRecord(next_row, name, origin, *facts, WAITING, store.next_change())
        if before:
            record.row, record.entity, record.written = before.row, before.entity, before.written
            outdated.append(record.row)
        else:
            next_row += 1
        if message.role == "delete":
            record.state = DELETED
            found.deleted.append(record)
        else:
            contents.append((record.row, *content))
            (found.members if message.role == "member" else found.arrivals).append(record)
    store.put([*found.arrivals, *found.members, *found.deleted])
    if outdated:
        store.erase(outdated)
        store.must_erase |= bool(found.deleted)
    store.put_contents(contents)
    return found
