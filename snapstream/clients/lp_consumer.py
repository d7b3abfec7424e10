"""The link-prediction consumer."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapstream.clients.consumer import Consumer
from snapstream.kafka.group_reader import Share
from snapstream.wire.features import VALUE
from snapstream.wire.lp import Target, unpack_lp
from snapstream.wire.parsing import UNREADABLE, unpack_attrs
from snapstream.wire.records import Origin, Record

log = logging.getLogger(__name__)


@dataclass(slots=True)
class LpArrival:
    id: str
    community: int | None
    confidence: float | None
    model: str
    embedding: np.ndarray
    attrs: dict[str, Any]
    origin: Origin
    targets: list[Target]
    offset: int
    deleted: bool = False


class LpConsumer(Consumer[LpArrival]):
    """Yields each arrival with its embedding, and the communities where its link partners likely live."""

    _topic = "lp"

    def _items(self, share: Share, records: list[Record]) -> list[LpArrival]:
        arrivals = []
        for record in records:
            if record.offset < share.finished:
                continue
            try:
                lp = unpack_lp(record.value or b"")
            except UNREADABLE:
                log.error("Skipping offset %d of the lp topic: snapstream did not write it.", record.offset)
                continue
            if lp.deleted and not self._deletes:
                continue
            embedding, attrs = np.frombuffer(lp.embedding, VALUE), unpack_attrs(lp.attrs)
            arrivals.append(
                LpArrival(
                    lp.id,
                    lp.community,
                    lp.confidence,
                    lp.model,
                    embedding,
                    attrs,
                    lp.origin,
                    lp.targets,
                    record.offset,
                    lp.deleted,
                )
            )
        return arrivals
