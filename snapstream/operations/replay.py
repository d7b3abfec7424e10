"""Sends refused records back to the topics that they came from."""

from collections import Counter
from contextlib import suppress

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.writer import Writer
from snapstream.wire.dead_letters import read_notes, replay_headers
from snapstream.wire.entities import parse_entity
from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.records import Outgoing, Partition, Record


def replay_dead_letters(cluster: Cluster) -> Counter[str]:
    """Each record goes back once: a group's offsets mark those done, and one refused again stays."""
    connection = cluster.connection
    group, inputs = f"{connection.prefix}.replay", set(map(connection.topic, ("entities", "edges")))
    ends = cluster.offsets("dlq")
    done = {partition: entry.offset for partition, entry in cluster.committed(group, "dlq").items()}
    outcomes: Counter[str] = Counter(replayed=0)
    with Reader(connection, {key: done.get(key) for key in ends}) as reader, Writer(connection) as writer:
        for topic, partition, records in reader.until(ends):
            for record in records:
                notes = read_notes(record.headers)
                if "replayed" in notes:
                    outcomes["left, as refused twice"] += 1
                elif "truncated" in notes:
                    outcomes["left, as cut short"] += 1
                elif notes.get("topic") not in inputs:
                    outcomes["left, as from no input topic"] += 1
                else:
                    keys, headers = [_mended_key(record, notes)], [replay_headers(notes)]
                    writer.write(Outgoing(notes["topic"], keys, [record.value], headers=headers))
                    outcomes["replayed"] += 1
            writer.flush()
            if records:
                cluster.commit(group, {Partition(topic, partition): records[-1].offset + 1})
    return outcomes


def _mended_key(record: Record, notes: dict[str, str]) -> bytes | None:
    if notes.get("error") == Cause.BAD_KEY:
        with suppress(Refusal):
            return str(parse_entity(record.value or b"").id).encode()
    return record.key
