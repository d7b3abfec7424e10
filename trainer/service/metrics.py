"""The trainer's own metrics."""

import logging
import threading
import time
from collections.abc import Sequence
from itertools import product
from typing import Literal, get_args

from prometheus_client import Counter, Gauge

from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.operations.delay import consumer_delay

log = logging.getLogger(__name__)

RefreshCause = Literal["first", "command", "flood", "source", "size", "growth", "drift", "timer"]

REFRESHES = Counter("snapstream_refreshes", "Refreshes that have ended.", ["kind", "trigger", "outcome"])
for _kind, _trigger in product(
    ("light", "full"), get_args(RefreshCause)
):  # So that a first failure is an increase.
    REFRESHES.labels(_kind, _trigger, "failed")
REJECTIONS = Counter("snapstream_rejections", "Candidate models that the gate turned down.", ["reason"])
TRAINING = Gauge("snapstream_training", "1 while a refresh runs.")
ROLLING_OUT = Gauge("snapstream_rolling_out", "1 while entities are being moved for a new model.")
DRIFT = Gauge("snapstream_drift", "How unlike its training data the live model finds recent arrivals.")
_DELAY = Gauge(
    "snapstream_er_consumer_delay_seconds", "The age of a group's oldest unfinished record.", ["group"]
)

_WATCH_SECONDS = 60


def watch_consumers(connection: Connection, groups: Sequence[str]) -> None:
    """From here, since a consumer that is down cannot report that it nears the compaction lag."""

    def watch() -> None:
        while True:
            for group in groups:
                try:
                    with Cluster(connection) as cluster:
                        _DELAY.labels(group).set(consumer_delay(cluster, group, "er"))
                except SnapstreamError as error:
                    log.warning("Cannot measure the delay of the group %s: %s", group, error)
            time.sleep(_WATCH_SECONDS)

    threading.Thread(target=watch, name="consumer-delay", daemon=True).start()
