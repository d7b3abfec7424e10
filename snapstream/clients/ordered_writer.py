"""A writer whose records never share a millisecond with one that came before or after them.

Versions of an entity are ordered by the broker's timestamps. Another client may put the same id on another
partition, and then nothing but the timestamp tells which of two writes was the later.
"""

import threading
import time

from snapstream.closing import Closing
from snapstream.errors import DeliveryError
from snapstream.kafka.connection import Connection
from snapstream.kafka.writer import Writer
from snapstream.wire.records import Outgoing

_TICK_SECONDS = 0.001
_MAX_WAITING_BYTES = 8 << 20
_RECORD_BYTES = 128
"""About what a waiting record costs besides its value."""


class OrderedWriter(Closing):
    def __init__(self, connection: Connection) -> None:
        self._writer = Writer(connection)
        self._changed = threading.Condition()
        self._waiting: list[Outgoing] = []
        self._waiting_bytes = 0
        self._failure: Exception | None = None
        threading.Thread(target=self._hand_over, name="snapstream-producer", daemon=True).start()

    def write(self, records: Outgoing) -> None:
        size = sum(map(len, filter(None, records.values))) + _RECORD_BYTES * len(records.keys)
        with self._changed:
            self._wait_for_room(_MAX_WAITING_BYTES)
            self._waiting.append(records)
            self._waiting_bytes += size
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._wait_for_room(0)
        self._writer.flush()
        time.sleep(_TICK_SECONDS)

    def close(self) -> None:
        try:
            if not self._failure:
                self.flush()
            elif self._waiting_bytes:
                raise self._failure
        finally:
            with self._changed:
                self._failure = DeliveryError("This producer is closed; make a new one.")
                self._waiting_bytes = 0
                self._changed.notify_all()
            self._writer.abandon()

    def _wait_for_room(self, most_bytes: int) -> None:
        while self._waiting_bytes > most_bytes and not self._failure:
            self._changed.wait()
        if self._failure:
            raise self._failure

    def _hand_over(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._failure)
                if self._failure:
                    return
                taken, size, self._waiting = self._waiting, self._waiting_bytes, []
            time.sleep(_TICK_SECONDS)
            try:
                self._writer.write(*taken)
            except Exception as error:
                self._failure, size = error, 0
            with self._changed:
                self._waiting_bytes -= size
                self._changed.notify_all()
