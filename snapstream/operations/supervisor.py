"""Runs each role as a process of its own, and starts again any that ends."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from snapstream.closing import Closing
from snapstream.errors import BrokerError, SnapstreamError
from snapstream.kafka.connection import Connection
from snapstream.kafka.greeting import greet

log = logging.getLogger(__name__)

_STOP_SECONDS = 15
_HEALTHY_SECONDS = 60
"""A role that ran this long has had its earlier failures forgiven."""
_MOST_FAILURES = 3
_LONGEST_PAUSE_SECONDS = 30


class _Child:
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._command = [sys.executable, "-P", "-m", "snapstream.cli.supervised", *arguments]
        self._environment = environment
        self.failures = self.restarts = 0
        self.start()

    def start(self) -> None:
        # In a session of its own, so that Ctrl-C reaches the supervisor alone.
        self.process = subprocess.Popen(
            self._command, env=self._environment, stdin=subprocess.PIPE, start_new_session=True
        )
        self.started_at = time.monotonic()
        self.restart_at: float | None = None

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


class Supervisor(Closing):
    def __init__(self, connection: Connection, environment: Mapping[str, str] = os.environ) -> None:
        self._connection = connection
        self._environment = {**environment, **connection.as_variables()}
        self._children: dict[str, _Child] = {}

    def start(self, *arguments: object) -> None:
        """Runs `snapstream` with these arguments, the first of which names the role."""
        self._children[str(arguments[0])] = _Child(list(map(str, arguments)), self._environment)

    def tend(self) -> None:
        """Call it often. It raises if a role keeps failing though Kafka is there, as on a wrong setting."""
        for role, child in self._children.items():
            if child.restart_at is None and child.process.poll() is not None:
                self._plan_restart(role, child)
            if child.restart_at is not None and time.monotonic() >= child.restart_at:
                child.close()
                child.start()

    def close(self) -> None:
        """Asks all to stop, and kills those that do not."""
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            for child in self._children.values():
                child.process.terminate()
            for child in self._children.values():
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(deadline - time.monotonic())
        finally:
            for child in self._children.values():
                child.close()

    def _plan_restart(self, role: str, child: _Child) -> None:
        status = child.process.returncode
        if time.monotonic() - child.started_at > _HEALTHY_SECONDS:
            child.failures = child.restarts = 0
        with suppress(BrokerError):
            greet(self._connection)
            child.failures += status > 0
        if child.failures >= _MOST_FAILURES:
            raise SnapstreamError(
                f"`snapstream {role}` keeps failing, so all roles stop; its errors are above."
            )
        pause = min(2**child.restarts, _LONGEST_PAUSE_SECONDS)
        log.warning("`snapstream %s` ended with status %d; starting it again in %d s.", role, status, pause)
        child.restarts, child.restart_at = child.restarts + 1, time.monotonic() + pause
