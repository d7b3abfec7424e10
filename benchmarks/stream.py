"""Resolving through real Kafka, from empty topics: its quality, its delay, and lookups meanwhile.

python -m benchmarks.stream quality|load [--write]
"""

import argparse
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from urllib.parse import urlencode

import numpy as np

from benchmarks.harness import cpu_seconds, fresh_system, machine, peak_megabytes, real_kafka
from benchmarks.pages import show_table
from snapstream import Producer
from snapstream.kafka.reader import Reader
from snapstream.operations.wait import wait_until_resolved
from snapstream.resolver.accuracy import pair_scores, read_records_folder
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.resolution import resolve_records
from snapstream.resolver.service.from_topics import read_resolved
from snapstream.resolver.service.schedule import CHEAP_SECONDS
from snapstream.resolver.service.store import DECIDED, ResolverStore, StoredRecord
from snapstream.wire.parsing import pack
from snapstream.wire.records import pack_origin
from tests.support.needs import ROOT, SHARED_DATA
from tests.support.resolving import ask, page_address, start_resolver
from tests.support.system import Process, System, wait_for

SETS = ["abt-buy", "amazon-google", "dblp-acm", "imdb-tmdb", "imdb-tvdb"]
SETS += ["citations", "febrl3", "settlements", "historical", "cddb"]
REORDERED = ["amazon-google", "imdb-tvdb", "citations", "settlements"]
RATE, TICKS = 1000, 100
"""Records and sends, in a second."""


def send(producer: Producer, records: Sequence[SourceRecord]) -> None:
    for (source, distinct), group in groupby(records, lambda each: (each.source, each.distinct)):
        run = list(group)
        ids, fields = [each.id for each in run], [each.fields for each in run]
        producer.send_many(ids, attrs=fields, source=source, distinct=distinct)


def start_roles(system: System, records: Sequence[SourceRecord], with_all: bool) -> Process:
    """Sends the records to empty topics, and waits until they are resolved. Returns the resolver."""
    with Producer(system.connection) as producer:
        send(producer, records)
    system.start("trainer", "--state", system.folder / "trainer")
    system.start("worker")
    system.start("match")
    if with_all:
        system.start("link")
    resolver = start_resolver(system, *([] if with_all else ["--no-page"]))
    wait_until_resolved(system.cluster, 900)
    return resolver


def f1(entities: dict[str, object], truth: dict[str, str]) -> str:
    assert entities.keys() == truth.keys(), "`resolved` must name every record and no other"
    return f"{pair_scores(list(entities.values()), [truth[name] for name in entities]).f1:.1f}"


def entities_of(system: System) -> dict[str, object]:
    """A record that was refused for being empty counts as an entity of its own."""
    empty = [
        each.key.decode()
        for each in system.stream("dlq")
        if each.headers["snapstream.error"] == b"nothing_to_compare"
    ]
    return dict(zip(empty, empty, strict=True)) | {
        name: row.entity for name, row in read_resolved(system.cluster).items()
    }


def quality(kafka, names: list[str], reordered: list[str]) -> list[list[str]]:
    rows = [["set", "records", "`resolve`", "the stream", "in another order"]]
    for name in names:
        records, truth = read_records_folder(SHARED_DATA / "records" / name)
        offline = resolve_records(records)
        row = [name, f"{len(records):,}", f1(dict(zip(offline.ids, offline.entity, strict=True)), truth)]
        for order in [records, random.Random(0).sample(records, len(records))][: 1 + (name in reordered)]:
            with fresh_system(kafka) as system:
                start_roles(system, order, with_all=False)
                row.append(f1(entities_of(system), truth))
        rows.append([*row, ""][:5])
        print(*rows[-1], flush=True)
    return rows


@contextmanager
def first_answers(system: System) -> Iterator[dict[str, float]]:
    """When a consumer first had a row for each id."""
    times, done = {}, threading.Event()

    def read(reader: Reader) -> None:
        while not done.is_set():
            fetch, now = reader.poll(0.05), time.monotonic()
            for record in (record for fetched in fetch for record in fetched.records):
                times.setdefault(record.key.decode(), now)

    with (
        Reader(system.connection, system.cluster.offsets("resolved")) as reader,
        ThreadPoolExecutor() as pool,
    ):
        reading = pool.submit(read, reader)
        try:
            yield times
        finally:
            done.set()
        reading.result()


def stream(system: System, records: Sequence[SourceRecord], rate: int) -> np.ndarray:
    """Each record's delay in ms, from the moment at which it was due to be sent."""
    step, due = rate // TICKS, {}
    with first_answers(system) as answered, Producer(system.connection) as producer:
        began = time.monotonic() + 1
        for start in range(0, len(records), step):
            moment = began + start / rate
            time.sleep(max(0, moment - time.monotonic()))
            send(producer, records[start : start + step])
            due |= dict.fromkeys((each.id for each in records[start : start + step]), moment)
        wait_for(lambda: answered.keys() >= due.keys(), "every answer", 200)
    return np.array([1000 * (answered[name] - moment) for name, moment in due.items()])


def percentiles(label: str, delays: Sequence[float]) -> list[str]:
    return [label, f"{len(delays):,}", *(f"{each:,.0f}" for each in np.percentile(delays, [50, 99, 100]))]


def made_up(records: Sequence[SourceRecord], prefix: str, count: int) -> Iterator[SourceRecord]:
    """People whose names come from one real record, and their other fields from a second."""
    random_ = random.Random(prefix)
    halves = [
        [{name: text for name, text in each.fields.items() if ("name" in name) == first} for each in records]
        for first in (True, False)
    ]
    for number in range(count):
        fields = random_.choice(halves[0]) | random_.choice(halves[1]) | {"reference": f"r{number}"}
        yield SourceRecord(f"{prefix}/{number}", records[0].source, False, fields)


def pad_store(store: ResolverStore, records: Iterator[SourceRecord]) -> None:
    """As entities of two records. Sending them would take far longer than the measurement does."""
    rows, contents, origin, first = [], [], pack_origin((1, 0, 0)), store.next_row()
    for row, each in enumerate(records, first):
        entity = f"e{(row // 2 * 0x9E3779B97F4A7C15) % 2**64:016x}"
        rows.append(
            StoredRecord(row, each.id, origin, each.source, False, DECIDED, store.next_change(), entity)
        )
        contents.append((row, pack(each.fields), None))
    store.put(rows)
    store.put_contents(contents)
    store.put_pairs((row, row + 1, 5.0) for row in range(first + first % 2, first + len(rows) - 1, 2))
    # As after a round of learning at this size, when the next is due only once a twentieth has changed.
    last = {"change": store.changes, "records": len(rows), "seconds": CHEAP_SECONDS}
    store.set_note("round", store.note("round") | last)
    store.commit()


def ask_meanwhile(address: str, questions: dict[str, Callable[[], str]], is_done: Callable[[], bool]) -> dict:
    delays: dict[str, list[float]] = {label: [] for label in questions}
    while not is_done():
        for label, question in questions.items():
            path, began = question(), time.monotonic()
            status, answer = ask(address, path)
            delays[label].append(1000 * (time.monotonic() - began))
            assert status == 200 and (answer.get("hits") or answer.get("records")), (path, answer)
            time.sleep(0.03)
    return delays


def load(kafka, known: int, seconds: int, rate: int, stored: int) -> tuple[list[list[str]], list[list[str]]]:
    records, truth = read_records_folder(SHARED_DATA / "records/historical")
    records = records[: known + seconds * (rate + rate // 2)]
    truth = {each.id: truth[each.id] for each in records}
    delays = [["milliseconds", "count", "median", "p99", "longest"]]
    with fresh_system(kafka) as system:
        resolver = start_roles(system, records[:known], with_all=True)
        used = cpu_seconds(resolver)
        sent = known
        for each in (rate // 2, rate):
            found = stream(system, records[sent : (sent := sent + seconds * each)], each)
            delays.append(percentiles(f"from send to `resolved`, at {each:,} a second", found))
        used, at_once = cpu_seconds(resolver) - used, entities_of(system)
        wait_until_resolved(system.cluster, 900)
        facts = [
            ["", ""],
            ["F1 as the last record is answered", f1(at_once, truth)],
            ["F1 once the stream is quiet", f1(entities_of(system), truth)],
            ["the resolver's CPU time for a record", f"{1000 * used / (len(records) - known):.2f} ms"],
            ["its peak memory, without the page and the rounds", f"{peak_megabytes(resolver):,.0f} MB"],
            ["machine", machine()],
        ]
        print(*delays[1:], *facts, sep="\n", flush=True)

        assert resolver.stop() == 0
        with ResolverStore(system.folder / "resolver") as store:
            pad_store(store, made_up(records, "stored", stored - len(records)))
        address = page_address(start_resolver(system))
        wait_for(
            lambda: time.sleep(1) or not ask(address, "/api/search?q=")[1]["unindexed"], "the index", 900
        )
        texts = [" ".join(list(each.fields.values())[:2]) for each in records if len(each.fields) > 3]
        questions = {
            "a lookup of an entity": lambda: (
                f"/api/entity?id=stored/{random.randrange(stored - len(records))}"
            ),
            "a search for two fields' words": lambda: f"/api/search?{urlencode({'q': random.choice(texts)})}",
        }
        with ThreadPoolExecutor() as pool:
            streaming = pool.submit(
                stream, system, list(made_up(records, "new", seconds * rate // 2)), rate // 2
            )
            asked = ask_meanwhile(address, questions, streaming.done)
        delays.append(
            percentiles(
                f"at {rate // 2:,} a second, with {stored:,} stored, amid these questions", streaming.result()
            )
        )
        delays += [percentiles(label, each) for label, each in asked.items()]
    return delays, facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["quality", "load"])
    parser.add_argument("--write", action="store_true", help="put the figures in docs/stream.md")
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--reordered", nargs="*", default=REORDERED, choices=SETS, help="also run shuffled")
    parser.add_argument("--known", type=int, default=20_000, help="records resolved before the timing begins")
    parser.add_argument("--seconds", type=int, default=15)
    parser.add_argument("--rate", type=int, default=RATE)
    parser.add_argument("--stored", type=int, default=1_000_000)
    given = parser.parse_args()
    page = ROOT / "docs/stream.md" if given.write else None
    # A new broker's optimising compiler would take most of a core for the whole run.
    with real_kafka(frugal=True) as kafka:
        if given.part == "quality":
            show_table(quality(kafka, given.sets, given.reordered), page, "quality")
        else:
            delays, facts = load(kafka, given.known, given.seconds, given.rate, given.stored)
            show_table(delays, page, "delays")
            show_table(facts, page, "load")


if __name__ == "__main__":
    main()
