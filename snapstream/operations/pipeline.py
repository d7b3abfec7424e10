"""One of every role, under a supervisor."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from snapstream.kafka.cluster import Cluster
from snapstream.operations.supervisor import Supervisor
from snapstream.registry.registry import Registry


def start_pipeline(
    supervisor: Supervisor,
    cluster: Cluster,
    state: Path,
    graph: Path | None = None,
    options: Mapping[str, Sequence[object]] | None = None,
) -> None:
    """`options` has further arguments for each role, by its command's name."""
    more = defaultdict(list, options or {})
    with Registry(cluster) as registry:
        earlier = registry.catalogue.trainer
        known = ["--graph", graph] if graph else []
        supervisor.start("trainer", "--state", state / "trainer", *known, *more["trainer"])
        # Workers that started sooner would not know to wait for the known entities.
        while graph and registry.catalogue.trainer == earlier:
            supervisor.tend()
            time.sleep(0.1)
            registry.poll()
    supervisor.start("worker", *more["worker"])
    supervisor.start("match", "--state", state / "matcher", *more["match"])
    supervisor.start("resolver", "--state", state / "resolver", *more["resolver"])
    supervisor.start("link", *more["link"])
