"""How far behind in time a consumer group is, which for `er` matters more than its lag in records."""

import time

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader


def consumer_delay(cluster: Cluster, group: str, name: str) -> float:
    """The age in seconds of the oldest record that the group has not finished; 0 if there is none.

    A group whose offsets have expired has finished nothing.
    """
    ends, committed = cluster.offsets(name), cluster.committed(group, name)
    done = {key: committed[key].offset if key in committed else 0 for key in ends}
    behind = {key: offset for key, offset in done.items() if offset < ends[key]}
    oldest = now = time.time()
    if behind:
        with Reader(cluster.connection, behind) as reader:
            for fetched in reader.past({key: offset + 1 for key, offset in behind.items()}):
                oldest = min(oldest, fetched.records[0].timestamp / 1000)
    return now - oldest
