"""The metrics that the worker and the trainer share."""

import logging
import time
from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import Counter, Gauge, disable_created_metrics

from snapstream.wire.dead_letters import DeadLetter
from snapstream.wire.limits import Cause
from snapstream.wire.models import Manifest

log = logging.getLogger(__name__)

disable_created_metrics()

RECORDS_IN = Counter("snapstream_records_in", "Records read.", ["topic"])
RECORDS_OUT = Counter("snapstream_records_out", "Records that the broker has acknowledged.", ["topic"])
LAG = Gauge("snapstream_lag_records", "Records not yet read.", ["topic", "partition"])
MODEL_ERRORS = Counter("snapstream_model_errors", "Models that could not be loaded.")
_REFUSALS = Counter("snapstream_refusals", "Records sent to the dlq.", ["code"])
_MODEL = Gauge("snapstream_model_info", "The model in use.", ["version"])
_MODEL_AGE = Gauge("snapstream_model_age_seconds", "Time since the model in use was published.")

# A series that appears only with its first count would hide that count from `rate`.
for _cause in Cause:
    _REFUSALS.labels(_cause)


def report_model(manifest: Manifest) -> None:
    _MODEL.clear()
    _MODEL.labels(manifest.version).set(1)
    _MODEL_AGE.set_function(lambda: time.time() - manifest.published)


def report_refusals(letters: Sequence[DeadLetter]) -> None:
    if not letters:
        return
    for cause, count in Tally(letter.refusal.cause for letter in letters).items():
        _REFUSALS.labels(cause).inc(count)
    topic, partition, record, refusal = letters[0]
    log.warning(
        "Sent %d records to the dlq; the first, %s partition %d offset %d, for %s.",
        *(len(letters), topic, partition, record.offset, refusal.cause),
    )
