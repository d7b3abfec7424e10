"""Reading the `links` topic as a table."""

import logging
from collections.abc import Collection

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.wire.links import Link, decode_links
from snapstream.wire.records import Origin

log = logging.getLogger(__name__)


def read_links(cluster: Cluster, ids: Collection[str] | None = None) -> dict[str, list[Link]]:
    """The newest links of every entity, or of those, less any to an entity that has since been deleted."""
    ends = cluster.offsets("links")
    wanted = None if ids is None else set(ids)
    origins: dict[str, Origin] = {}
    found: dict[str, list[Link]] = {}
    deleted: set[str] = set()
    with Reader(cluster.connection, dict.fromkeys(ends)) as reader:
        for fetched in reader.until(ends):
            for record in fetched.records:
                answer = decode_links(record.value)
                if answer is None:
                    log.error(
                        "Skipping offset %d of the links topic: snapstream did not write it.", record.offset
                    )
                elif answer.origin >= origins.get(answer.id, answer.origin):
                    origins[answer.id] = answer.origin
                    (deleted.add if answer.deleted else deleted.discard)(answer.id)
                    if wanted is None or answer.id in wanted:
                        found[answer.id] = answer.links
    return {
        name: [link for link in links if link.id not in deleted]
        for name, links in found.items()
        if name not in deleted
    }
