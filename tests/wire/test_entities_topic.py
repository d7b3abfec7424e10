import json
import subprocess
import sys

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from snapstream.wire.dead_letters import encode_dead_letters, read_notes, replay_headers
from snapstream.wire.edges import Edge, decode_edges
from snapstream.wire.entities import InputForm, decode_entities
from snapstream.wire.limits import MAX_BATCH_BYTES
from snapstream.wire.records import Fetched
from tests.support.bad_input import BAD_RECORDS, GOOD, entity, nested
from tests.support.needs import ROOT
from tests.support.samples import WIDTH, FakeRecord

VECTORS = InputForm(WIDTH)


def decode(*records, form=VECTORS):
    numbered = [FakeRecord(*record)._replace(offset=offset) for offset, record in enumerate(records)]
    return decode_entities([Fetched("in", 2, numbered)], form)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def in_form(row, form):
    indices = np.flatnonzero(row)[::-1]
    lists = {"indices": indices.tolist(), "values": row[indices].tolist()}
    return [
        msgpack.packb({"features": row.tobytes()}),
        msgpack.packb({"features": row.tolist()}),
        msgpack.packb({"features": lists}),
        msgpack.packb({"features": lists | {"indices": indices.astype("<u4").tobytes()}}),
        msgpack.packb({"features": lists | {"values": row[indices].tobytes()}}),
        json.dumps({"features": row.tolist()}).encode(),
        json.dumps({"features": lists, "attrs": None}, indent=1).encode(),
    ][form]


finite_rows = arrays("<f4", WIDTH, elements=st.floats(width=32, allow_nan=False, allow_infinity=False))


@given(st.lists(st.tuples(finite_rows, st.integers(0, 6)), min_size=1, max_size=8))
def test_any_mix_of_forms_gives_the_rows_that_were_sent(sent):
    arrivals = decode(*[(b"k", in_form(row, form)) for row, form in sent])
    assert arrivals.refused == []
    np.testing.assert_array_equal(dense(arrivals.matrix), [row for row, _ in sent])


@pytest.mark.parametrize("case", BAD_RECORDS)
def test_a_bad_record_is_refused_with_its_code_and_its_neighbours_are_not(case):
    key, value, code = BAD_RECORDS[case]
    arrivals = decode((b"a", entity(id=None)), (key, value), (b"gone", None), (b"7", entity(id=7)))
    assert [(letter.record.offset, letter.refusal.cause) for letter in arrivals.refused] == [(1, code)]
    assert [each.id for each in arrivals.entities] == ["a", "7"]
    assert arrivals.origins == [(1000, 2, 0), (1000, 2, 3)]
    assert arrivals.deletions == [(1, ("gone", (1000, 2, 2)))]
    np.testing.assert_array_equal(dense(arrivals.matrix), [GOOD, GOOD])


def test_values_at_the_limits_pass():
    attrs = [nested(16), {"a": "x" * 65_000}, {"bytes": b"\xff", "list": [1, None, {"é": 2.5}]}]
    arrivals = decode(
        *[("é".encode() * 512, entity(id="é" * 512, attrs=each)) for each in attrs],
        (b"k", entity(features={"indices": [], "values": []})),
    )
    assert arrivals.refused == []
    assert [msgpack.unpackb(bytes(each.attrs)) for each in arrivals.entities] == [*attrs, {}]


def test_a_named_feature_space_must_be_the_model_s():
    sent = [(b"k", entity(space=name)) for name in ("minilm", None, "mpnet")]
    [letter] = decode(*sent, form=InputForm(WIDTH, space="minilm")).refused
    assert (letter.record.offset, letter.refusal.cause) == (2, "wrong_space")
    assert decode(*sent).refused == []


def test_records_are_featurised_and_those_with_nothing_to_compare_are_refused(record_model):
    fields = [{"name": "Zoë"}, {"name": " -- "}, {}, {"name": "ZOE!"}]
    sent = [(b"k", json.dumps({"attrs": each, "source": "crm"}).encode()) for each in fields]
    form = InputForm(record_model.width, record_model.featurise)
    arrivals = decode(*sent, (b"k", b"{}"), (b"k", entity()), form=form)
    causes = {letter.record.offset: letter.refusal.cause for letter in arrivals.refused}
    assert causes == dict.fromkeys([1, 2, 4], "nothing_to_compare") | {5: "bad_features"}
    assert [each.source for each in arrivals.entities] == ["crm", "crm"]
    np.testing.assert_array_equal(dense(arrivals.matrix), dense(record_model.featurise([fields[0]] * 2)))


def fuzz(rounds):
    random = np.random.default_rng(0)
    seeds = [value for _, value, _ in BAD_RECORDS.values() if value and len(value) < 1000]
    seeds += [in_form(np.arange(WIDTH, dtype="<f4"), form) for form in range(7)] + [entity(attrs=nested(4))]
    for _ in range(rounds):
        value = bytearray(seeds[random.integers(len(seeds))])
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(value))
            value[at : at + random.integers(3)] = [
                random.choice([0xDD, 0xDF, 0xC6, 0xC9, 0xFF, 0x7F, random.integers(256)])
            ]
        arrivals = decode((b"k", bytes(value)))
        assert len(arrivals.keys) + len(arrivals.refused) == 1
        assert np.isfinite(dense(arrivals.matrix)).all()
        encode_dead_letters(arrivals.refused, "dlq")


def test_fuzzed_records_are_routed_or_refused_under_a_memory_cap():
    script = """
import resource, psutil
from tests.wire.test_entities_topic import BAD_RECORDS, decode, fuzz
cap = psutil.Process().memory_info().vms + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
fuzz(20_000)
assert all(decode(record[:2]).refused for record in BAD_RECORDS.values())
assert decode((b"k", b"\\x81\\xa5attrs" + b"\\xdd\\x00\\x01\\x00\\x00" * 150_000)).refused
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_a_dead_letter_too_large_to_copy_is_cut_and_marked():
    letters = decode((b"k", b"x" * MAX_BATCH_BYTES), (b"k", b"x" * 950_000)).refused
    cut, whole = zip(*encode_dead_letters(letters, "dlq")[2::2], strict=True)
    assert (len(cut[0]), read_notes(cut[1])["truncated"]) == (65_536, str(MAX_BATCH_BYTES + 1))
    assert (len(whole[0]), "truncated" in read_notes(whole[1])) == (950_000, False)


@pytest.mark.parametrize(
    ("timestamp", "origin"),
    [("400", (400, 1, 9)), ("2000", (1000, 2, 0)), ("-5", (1000, 2, 0)), ("soon", (1000, 2, 0))],
)
def test_a_replay_header_can_only_make_a_record_older(timestamp, origin):
    headers = replay_headers({"timestamp": timestamp, "partition": "1", "offset": "9"})
    assert decode((b"k", entity(), 0, 1000, headers)).origins == [origin]


def test_edges_are_read_as_text_and_bad_ones_refused():
    good = {"source": 7, "relation": "cites", "target": "007"}
    values = [msgpack.packb(good), json.dumps(good).encode(), None, b"?", msgpack.packb({"source": "a"})]
    values.append(msgpack.packb(good | {"target": ""}))
    edges, refused = decode_edges([Fetched("edges", 0, [FakeRecord(None, value) for value in values])], ())
    assert edges == [Edge("7", "cites", "007")] * 2
    assert [letter.refusal.cause for letter in refused] == ["bad_edge", "undecodable", "bad_edge", "no_id"]


def test_a_relation_past_the_model_s_limit_is_refused():
    values = [
        msgpack.packb({"source": 1, "relation": name, "target": 2}) for name in ("last", "one more", "0")
    ]
    fetch = [Fetched("edges", 0, [FakeRecord(None, value) for value in values])]
    edges, refused = decode_edges(fetch, list(map(str, range(8191))))
    assert ([edge.relation for edge in edges], refused[0].refusal.cause) == (["last", "0"], "too_large")
