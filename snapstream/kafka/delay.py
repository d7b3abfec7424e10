"""How far behind in time a consumer group is, which for `er` matters more than its lag in records."""

import time

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader


def consumer_delay(cluster: Cluster, group: str, name: str) -> float:
    """The age in seconds of the oldest record past the group's committed offsets; 0 if there is none."""
    ends, committed = cluster.offsets(name), cluster.committed(group, name)
    behind = {key: entry.offset for key, entry in committed.items() if entry.offset < ends[key]}
    oldest = now = time.time()
    if behind:
        with Reader(cluster.connection, behind) as reader:
            for fetched in reader.past({key: offset + 1 for key, offset in behind.items()}):
                oldest = min(oldest, fetched.records[0].timestamp / 1000)
    return now - oldest
