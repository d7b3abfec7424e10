"""The reference matcher: cosine over each arrival's candidates, written to `matches` as JSON."""

from collections.abc import Sequence
from typing import Any

import msgspec

from snapstream.clients.arrival import Arrival, Match, best_matches
from snapstream.clients.er_consumer import ErConsumer
from snapstream.kafka.writer import Writer
from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.records import Origin, Outgoing


class Matches(msgspec.Struct):
    id: str
    attrs: dict[str, Any]
    origin: Origin
    candidates: list[Match]


# A MessagePack extension value has no JSON form.
_to_json = msgspec.json.Encoder(enc_hook=repr).encode


def match(arrivals: Sequence[Arrival], top: int, min_score: float) -> list[Matches]:
    """One result for each entity among these arrivals. A probe that found nothing has none."""
    results: dict[tuple[str, Origin], Matches] = {}
    for arrival, found in zip(arrivals, best_matches(arrivals, top, min_score), strict=True):
        if result := results.get((arrival.id, arrival.origin)):
            merged = {candidate.id: candidate for candidate in result.candidates + found}
            result.candidates = sorted(merged.values(), key=lambda candidate: -candidate.score)[:top]
        elif found or arrival.role == "home":
            results[arrival.id, arrival.origin] = Matches(arrival.id, arrival.attrs, arrival.origin, found)
    return list(results.values())


def encode_matches(result: Matches) -> bytes:
    """Where the attrs would not fit in one record, those of the last candidates are left out."""
    value = _to_json(result)
    for candidate in reversed(result.candidates):
        if len(value) <= MAX_VALUE_BYTES:
            break
        candidate.attrs = {}
        value = _to_json(result)
    return value


def run_matcher(consumer: ErConsumer, writer: Writer, topic: str, top: int, min_score: float) -> None:
    for arrivals in consumer.batches():
        results = match(arrivals, top, min_score)
        writer.write(
            Outgoing(topic, [result.id.encode() for result in results], list(map(encode_matches, results)))
        )
        writer.flush()
