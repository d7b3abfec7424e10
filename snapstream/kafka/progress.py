"""How far each role has read, as its group's committed offsets tell it.

A role that is one process joins no group. It commits under a group's name all the same, with the time and
its unfinished work as the offsets' metadata, which shows that it runs.
"""

import logging
import threading
import time
from typing import NamedTuple

from snapstream.closing import Closing
from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.wire.records import Offsets

log = logging.getLogger(__name__)

_CHANGE_SECONDS, _HEARTBEAT_SECONDS = 0.2, 5
_ABSENT_SECONDS = 30


def report_lost_offsets(cluster: Cluster, group: str, reads: str, writes: str) -> bool:
    """Whether a group has written output, yet has no offsets. Kafka drops those of a group left idle."""
    if cluster.committed(group, reads) or cluster.members(group) or not any(cluster.offsets(writes).values()):
        return False
    log.error(
        "The group %s has no offsets, though %s has been written to. Kafka drops an idle group's offsets "
        "after a week by default. All that %s still holds is read again, and whatever it has dropped unread "
        "is lost.",
        *(group, cluster.connection.topic(writes), cluster.connection.topic(reads)),
    )
    return True


class Heartbeat(NamedTuple):
    is_running: bool
    busy_with: str

    @classmethod
    def read(cls, note: str) -> "Heartbeat":
        seconds, _, busy_with = note.partition(" ")
        return cls(seconds.isdigit() and time.time() - int(seconds) < _ABSENT_SECONDS, busy_with)


class ProgressReport(Closing):
    """Reports from a thread of its own, so a slow or absent coordinator holds up no work."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._cluster, self._group = Cluster(connection), group
        self._latest: tuple[Offsets, str] = ({}, "")
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="progress", daemon=True)
        self._thread.start()

    def update(self, finished: Offsets, busy_with: str = "") -> None:
        """`busy_with` names work that is due or under way beyond those offsets, such as "training"."""
        self._latest = (dict(finished), busy_with)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_HEARTBEAT_SECONDS)

    def _run(self) -> None:
        reported, next_heartbeat, has_failed = None, 0.0, False
        with self._cluster:
            while True:
                is_last = self._closed.wait(_HEARTBEAT_SECONDS if has_failed else _CHANGE_SECONDS)
                if is_last or self._latest != reported or time.monotonic() > next_heartbeat:
                    reported, next_heartbeat = self._latest, time.monotonic() + _HEARTBEAT_SECONDS
                    offsets, busy_with = reported
                    try:
                        seconds = 0 if is_last else int(time.time())
                        self._cluster.commit(self._group, offsets, f"{seconds} {busy_with}")
                        has_failed = False
                    except SnapstreamError as error:
                        if not has_failed:
                            log.warning("`status` and `wait` cannot see this process's progress: %s", error)
                        has_failed = True
                if is_last:
                    return
