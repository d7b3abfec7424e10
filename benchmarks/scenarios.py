"""The kinds of input that the worker and its peers are timed on."""

import csv
import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import msgpack
import numpy as np

import trainer
from benchmarks import harness
from snapstream import Model
from snapstream.model.rows import Rows
from snapstream.wire.features import to_rows
from snapstream.wire.parsing import pack
from tests.support.needs import SHARED_DATA

planted = cache(harness.planted)


def _acm() -> tuple[Model, Rows]:
    graph = trainer.Graph.load(SHARED_DATA / "graphs/acm")
    return trainer.train(graph, 64).model, graph.features


def _papers() -> tuple[Model, list[dict[str, str]]]:
    papers = []
    for source in ("dblp", "acm"):
        with gzip.open(SHARED_DATA / f"records/dblp-acm/{source}.csv.gz", "rt", encoding="utf-8") as file:
            papers += [{name: row[name] for name in row if name != "id"} for row in csv.DictReader(file)]
    return trainer.train(trainer.Graph.from_records(papers), 64).model, papers


def _record(name: str, number: int, fields: dict[str, str]) -> bytes:
    return json.dumps({"id": name, "attrs": fields}).encode()


def _compact(name: str, number: int, row: bytes) -> bytes:
    return pack({"id": name, "features": row})


def _json(name: str, number: int, row: bytes) -> bytes:
    return b'{"id": "%s", "features": %s}' % (name.encode(), _json_numbers(row))


@cache
def _json_numbers(row: bytes) -> bytes:
    return json.dumps(np.frombuffer(row, "<f4").tolist()).encode()


def _with_attrs(name: str, number: int, row: bytes) -> bytes:
    attrs = {"title": f"A study of the entity {name} and its many duplicates", "venue": "VLDB", "year": 1999}
    return msgpack.packb({"id": name, "features": row, "attrs": attrs})


def _some_bad(name: str, number: int, row: bytes) -> bytes:
    if number % 100:
        return _compact(name, number, row)
    spoilt = [row[4:], np.float32("nan").tobytes() + row[4:], "text"]
    return _compact(name, number, spoilt[number // 100 % 3])


@dataclass(frozen=True)
class Scenario:
    """Unless it says otherwise: 128 dense features, 64 communities, no relations, home only."""

    entities: int = 400_000
    data: Callable[[], tuple[Model, Rows]] = planted
    encode: Callable[[str, int, bytes], bytes] = _compact
    producer: dict[str, object] = field(default_factory=dict)
    er_budget: float | None = 0
    bad_share: float = 0
    lean: bool = False
    """Whether peers may skip validation and take the input for clean, dense MessagePack."""

    def records(self, matrix: Rows):
        rows = matrix if isinstance(matrix, list) else to_rows(matrix)
        for number in range(self.entities):
            name = f"Q{number}"
            yield name, self.encode(name, number, rows[number % len(rows)])


RECORDS = Scenario(150_000, _papers, _record)
SCENARIOS = {
    "plain": Scenario(1_000_000, lean=True),
    "default budgets, 8 relations": Scenario(200_000, lambda: planted(relations=8), er_budget=None),
    "producer batches of 50": Scenario(producer={"batch.num.messages": 50}, lean=True),
    "producer batches of 1": Scenario(250_000, producer={"batch.num.messages": 1}, lean=True),
    "JSON": Scenario(150_000, encode=_json),
    "sparse (acm)": Scenario(200_000, _acm),
    "768 features": Scenario(200_000, lambda: planted(width=768), lean=True),
    "768 features, default budgets": Scenario(100_000, lambda: planted(width=768), er_budget=None),
    "attrs": Scenario(encode=_with_attrs),
    "lz4": Scenario(producer={"compression.type": "lz4"}, lean=True),
    "1% bad": Scenario(encode=_some_bad, bad_share=0.01),
    "1,024 communities": Scenario(300_000, lambda: planted(communities=1024), lean=True),
}
