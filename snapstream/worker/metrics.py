"""The worker's own metrics, taken a batch at a time."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client import REGISTRY, Counter, Gauge
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from snapstream.model import Placement
from snapstream.monitoring.metrics import RECORDS_IN, RECORDS_OUT
from snapstream.worker.bulk.writer import Batches

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
_HALF_LIFE_ARRIVALS = 10_000


class BulkHistogram(Collector):
    """The client library's histogram takes one value a call, which would cost more than the routing."""

    def __init__(self, name: str, description: str, bounds: Sequence[float]) -> None:
        self._name, self._description = name, description
        self._bounds = np.array([*bounds, math.inf])
        self._counts = np.zeros(len(self._bounds), np.int64)
        self._sum = 0.0
        REGISTRY.register(self)

    def observe(self, values: np.ndarray) -> None:
        self._counts += np.bincount(self._bounds.searchsorted(values), minlength=len(self._bounds))
        self._sum += float(values.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = list(zip(map(floatToGoString, self._bounds), self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._description, buckets, self._sum)


EXPIRED = Counter("snapstream_expired_records", "Input records that retention removed before they were read.")
LOST_OFFSETS = Counter("snapstream_lost_offsets", "Starts at which the group's offsets were gone.")
COMMIT_FAILURES = Counter("snapstream_commit_failures", "Offset commits that the broker turned down.")
_BATCH = BulkHistogram(
    "snapstream_batch_seconds", "From a fetch to the acknowledgement of its outputs.", _SECONDS
)
_END_TO_END = BulkHistogram(
    "snapstream_end_to_end_seconds",
    "From an entity's timestamp to the acknowledgement of its outputs.",
    _SECONDS,
)
_FAN_OUT = BulkHistogram(
    "snapstream_er_routes", "ER routes of an arrival, home included.", (1, 2, 4, 8, 16, 32)
)
_CONFIDENCE = BulkHistogram(
    "snapstream_confidence",
    "The model's probability for an arrival's home.",
    (0.1, 0.25, 0.5, 0.75, 0.9, 0.99),
)
_LARGEST = Gauge("snapstream_largest_community_ratio", "The largest community's share of recent arrivals.")


class PlacementMeter:
    def __init__(self, communities: int) -> None:
        self._recent = np.zeros(communities)

    def observe(self, placement: Placement) -> None:
        if not (count := len(placement.community)):
            return
        _FAN_OUT.observe(1 + np.bincount(placement.probe_rows, minlength=count))
        _CONFIDENCE.observe(placement.confidence)
        self._recent *= 0.5 ** (count / _HALF_LIFE_ARRIVALS)
        self._recent += np.bincount(placement.community, minlength=len(self._recent))
        _LARGEST.set(self._recent.max() / self._recent.sum())


def report_delivery(fetched_at: float, timestamps_ms: np.ndarray, written: Batches) -> None:
    _BATCH.observe(np.array([time.monotonic() - fetched_at]))
    _END_TO_END.observe(np.maximum(time.time() - timestamps_ms / 1000, 0))
    RECORDS_IN.labels("entities").inc(len(timestamps_ms))
    counts: dict[str, int] = defaultdict(int)
    for (topic, _), batches in written.items():
        counts[topic] += sum(batch.count for batch in batches)
    for topic, count in counts.items():
        RECORDS_OUT.labels(topic.rpartition(".")[2]).inc(count)
