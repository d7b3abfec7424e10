"""The demo's topics, and the roles that run on them."""

import os
import secrets
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from snapstream.brokers.embedded import EmbeddedBroker
from snapstream.closing import Closing
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection, variable
from snapstream.operations.supervisor import Supervisor
from snapstream.operations.wait import wait_until_resolved
from snapstream.resolver.explanation import shortened
from snapstream.resolver.page.process import ADDRESS_FILE

_EMBEDDED_PARTITIONS = 32
_PARTITIONS = 4
_PATIENCE_SECONDS = 1800
_TITLE_WIDTH = 90


def say(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


def shown(title: object) -> str:
    return shortened(str(title), _TITLE_WIDTH)


class DemoPipeline(Closing):
    """New topics on the embedded broker or, under a prefix of their own, on the user's."""

    def __init__(self, given: Connection | None, page_port: int | None = None) -> None:
        """Without a port, there is no page."""
        self.resolver_options = ["--no-page"] if page_port is None else ["--page-port", str(page_port)]
        self.is_embedded = given is None
        with ExitStack() as parts:
            if given is None:
                connection = parts.enter_context(EmbeddedBroker()).create_topics("demo", _EMBEDDED_PARTITIONS)
            else:
                connection = replace(given, prefix=f"{given.prefix}-demo-{secrets.token_hex(3)}")
            self.connection, self.cluster = connection, parts.enter_context(Cluster(connection))
            if given:
                self.cluster.create_topics(_PARTITIONS)
            self.state = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="snapstream-demo-")))
            plain = {name: value for name, value in os.environ.items() if not name.startswith("SNAPSTREAM_")}
            self.supervisor = parts.enter_context(
                Supervisor(connection, plain | {"SNAPSTREAM_LOG_LEVEL": "warning"})
            )
            self._parts = parts.pop_all()

    def close(self) -> None:
        self._parts.close()

    @property
    def hint(self) -> str:
        """For when records are missing."""
        advice = " The embedded broker keeps only 5 MB a partition; give a real one with --broker."
        return advice if self.is_embedded else ""

    def wait(self, with_links: bool = False) -> None:
        wait_until_resolved(self.cluster, _PATIENCE_SECONDS, lambda _: self.supervisor.tend(), with_links)

    def serve(self) -> None:
        page = (self.state / "resolver" / ADDRESS_FILE).read_text().strip()
        names = ["broker", "prefix", *(["admin_client"] if self.is_embedded else [])]
        settings = " ".join(f"{variable(name)}={getattr(self.connection, name)}" for name in names)
        print(f"\nFor other commands to reach these topics:\n  export {settings}")
        print(f"\nThe page is at {page}\nCtrl-C ends it.", flush=True)
        while True:
            self.supervisor.tend()
            time.sleep(0.2)
