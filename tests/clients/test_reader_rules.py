"""Each race that a reader of `er` must get right."""

import tracemalloc
from types import SimpleNamespace

import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from snapstream.matching.arrival import best_matches
from snapstream.matching.communities import (
    FRESH_MS,
    MOST_OLDER_PROBES,
    MOST_PROBES,
    PROBE_MS,
    REMEMBERED,
    Communities,
    CommunitiesState,
)
from snapstream.matching.growing_rows import GrowingRows
from snapstream.matching.matcher import match
from snapstream.matching.space import FeatureSpace
from snapstream.model.scaling import Scaling
from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.matches import encode_matches
from tests.support.samples import FakeRecord


def space(weights=(1, 1), log=False):
    scaling = Scaling(log, np.zeros(2, np.float32), np.array(weights, np.float32))
    return FeatureSpace(2, lambda: SimpleNamespace(scaling=scaling))


class Log:
    def __init__(self, deleted_later=None):
        self.communities, self.offset, self.now = Communities(space(), deleted_later), 0, 0

    def record(self, role, name, community, version, features=(1, 0), attrs=None, as_sparse=False, **more):
        self.offset += 1
        origin = [version, 0, 0]
        if role == "null":
            headers = [("snapstream.origin", msgpack.packb(origin))]
            return FakeRecord(f"{community}:{name}".encode(), None, self.offset, self.now, headers)
        row = np.array(features, "<f4").tobytes()
        row = {"indices": np.arange(2, dtype="<u4").tobytes(), "values": row} if as_sparse else row
        fields = {"id": name, "role": role, "community": community, "confidence": 1.0, "model": "m"}
        fields |= {"features": None if role == "delete" else row, "attrs": attrs or {}, "origin": origin}
        return FakeRecord(b"", msgpack.packb(fields | more), self.offset, self.now)

    def write(self, *arguments, **more):
        arrivals = self.communities.read([self.record(*arguments, **more)])
        return arrivals[0] if arrivals and not arrivals[0].deleted else None

    def candidates(self, community):
        """What a newcomer would meet there."""
        ids = self.write("probe", "visitor", community, 1000 + self.offset).candidates.ids
        return sorted(ids)


@pytest.fixture
def log():
    return Log()


def test_an_arrival_meets_members_and_earlier_homes_but_not_itself(log):
    assert log.write("member", "a", 1, 0, attrs={"title": "A"}) is None
    log.write("member", "elsewhere", 2, 0)
    log.write("home", "b", 1, 5, features=(0, 1))
    log.write("member", "c", 1, 6)
    candidates = log.write("home", "c", 1, 6).candidates
    assert (candidates.ids, candidates.attrs) == (["a", "b"], [{"title": "A"}, {}])
    assert candidates.features.tolist() == [[1, 0], [0, 1]]


def test_an_update_is_not_compared_with_its_own_old_version(log):
    log.write("home", "a", 1, 1)
    assert log.write("home", "a", 1, 2).candidates.ids == []
    assert log.write("probe", "a", 1, 3).candidates.ids == []


@pytest.mark.parametrize("role", ["home", "probe"])
def test_a_repeat_is_not_handed_out_again(log, role):
    assert log.write(role, "a", 1, 1)
    assert log.write(role, "a", 1, 1) is None
    assert log.write(role, "a", 2, 1)
    assert log.candidates(1) == ["a"]


def test_a_stale_member_does_not_undo_an_update(log):
    log.write("home", "a", 1, 2, features=(0, 2))
    log.write("member", "a", 1, 1, features=(9, 9))
    log.write("member", "a", 2, 1)
    assert log.write("probe", "b", 1, 3).candidates.features.tolist() == [[0, 2]]
    assert log.candidates(2) == []


def test_a_stale_null_does_not_drop_a_newer_version(log):
    log.write("home", "a", 1, 2)
    log.write("null", "a", 1, 1)
    assert log.candidates(1) == ["a"]


def test_a_move_and_its_rollback_keep_one_origin(log):
    log.write("home", "a", 1, 1)
    log.write("member", "a", 2, 1)
    assert (log.candidates(1), log.candidates(2)) == (["a"], ["a"])
    log.write("null", "a", 1, 1)
    assert log.communities.members() == {2: {"a"}}
    log.write("member", "a", 1, 1)
    log.write("null", "a", 2, 1)
    assert log.communities.members() == {1: {"a"}}


def test_a_delete_drops_the_id_everywhere_and_older_records_cannot_revive_it(log):
    log.write("home", "a", 1, 1)
    log.write("probe", "a", 2, 1)
    log.write("delete", "a", None, 2)
    log.write("member", "a", 3, 1)
    assert log.write("home", "a", 1, 1) is None
    assert [log.candidates(community) for community in (1, 2, 3)] == [[], [], []]


def test_a_stale_delete_does_not_drop_an_entity_sent_again(log):
    log.write("home", "a", 1, 3)
    log.write("delete", "a", None, 2)
    assert log.candidates(1) == ["a"]


def test_copies_that_probe_before_either_is_home_meet_for_a_minute(log):
    log.write("probe", "a", 2, 1)
    log.now += PROBE_MS - 1
    assert log.write("home", "b", 2, 2).candidates.ids == ["a"]
    log.now += 2
    assert log.candidates(2) == ["b"]


def test_a_probe_that_became_a_member_stays(log):
    log.write("probe", "a", 2, 1)
    log.write("member", "a", 2, 1)
    log.now += 2 * PROBE_MS
    assert log.candidates(2) == ["a"]


def test_an_edited_graph_row_replaces_its_member(log):
    log.write("member", "a", 1, 0)
    log.write("member", "a", 1, 0, features=(0, 3))
    assert log.write("home", "b", 1, 1).candidates.features.tolist() == [[0, 3]]


def test_a_replay_rebuilds_members_without_handing_out_old_arrivals(log):
    records = [log.record("home", name, 1, 1) for name in "abc"] + [FakeRecord(b"junk", b"junk", 9)]
    [arrival] = log.communities.read(records, first_new=3)
    assert (arrival.id, arrival.candidates.ids) == ("c", ["a", "b"])


def test_an_arrival_keeps_its_candidates_while_the_community_churns(log):
    log.write("member", "a", 1, 0, features=(3, 4))
    kept = log.write("home", "b", 1, 1)
    for version in range(2, 100):
        log.write("home", "a", 1, version, features=(0, version)).best()
    assert (kept.candidates.features.tolist(), kept.best()[0].score) == ([[3, 4]], 0.6)
    assert log.write("home", "c", 1, 200).candidates.features.tolist() == [[1, 0], [0, 99]]


def test_what_a_later_delete_erases_is_neither_handed_out_nor_a_candidate():
    log = Log(deleted_later={"gone": (5, 0, 0)})
    assert log.write("home", "gone", 1, 1) is None
    assert log.candidates(1) == []
    log.write("delete", "gone", None, 5)
    assert log.write("home", "gone", 1, 6).id == "gone"


def test_deletes_cost_bounded_memory(log):
    def bytes_after(count):
        for _ in range(count // 1000):
            log.communities.read([log.record("delete", f"e{log.offset}", None, 1) for _ in range(1000)])
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full = bytes_after(2 * REMEMBERED)
        assert bytes_after(2 * REMEMBERED) - full < 50 * REMEMBERED
    finally:
        tracemalloc.stop()


def test_an_arrival_routed_again_by_another_model_is_no_repeat(log):
    log.write("home", "a", 1, 1)
    log.write("probe", "a", 2, 1)
    assert log.write("probe", "a", 2, 1, model="newer")
    assert log.write("probe", "a", 1, 1, model="newer")
    log.now += 2 * PROBE_MS
    assert (log.candidates(1), log.candidates(2)) == (["a"], [])


def test_records_of_one_distinct_source_are_not_each_other_s_candidates(log):
    for name, source, distinct in [("a", "abt", True), ("b", "buy", True), ("c", "crm", False)]:
        log.write("member", name, 1, 0, source=source, distinct=distinct)
    arrival = log.write("home", "x", 1, 1, source="abt", distinct=True)
    assert arrival.candidates.ids == sorted(each.id for each in arrival.best()) == ["b", "c"]
    assert log.write("home", "y", 1, 1, source="crm").candidates.ids == ["a", "b", "c", "x"]


@pytest.mark.parametrize("as_sparse", [False, True])
def test_scores_are_in_the_live_model_s_scaling_and_zeros_match_nothing(log, as_sparse):
    for name, features in {"common": (9, 0), "rare": (0, 1), "zero": (0, 0)}.items():
        log.write("member", name, 1, 0, features, as_sparse=as_sparse)
    assert [each.id for each in log.write("probe", "x", 1, 1, (9, 1)).best()] == ["common", "rare"]
    log.communities.space = space(weights=(1, 10), log=True)
    assert [each.id for each in log.write("probe", "x", 1, 2, (9, 1)).best()] == ["rare", "common"]
    assert log.write("probe", "x", 1, 3, (0, 0)).best() == []


def test_the_matcher_passes_a_delete_on_and_names_nothing_that_it_erased(log):
    records = [log.record("home", name, 1, 1) for name in "ab"] + [log.record("delete", "a", None, 2)] * 2
    gone, kept = match(log.communities.read(records), top=5, min_score=0)
    assert (gone.id, gone.deleted, gone.origin) == ("a", True, (2, 0, 0))
    assert (kept.id, kept.deleted, kept.candidates) == ("b", False, [])


def test_large_attrs_are_copied_for_one_result_at_a_time(log):
    records = [log.record("member", f"m{n}", 1, 0, attrs={"text": "x" * 50_000}) for n in range(5)]
    news = log.communities.read(records + [log.record("probe", f"a{n}", 1, 1) for n in range(500)])
    tracemalloc.start()
    try:
        assert sum(len(encode_matches(each)) for each in match(news, top=5, min_score=0)) > 100e6
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


events = st.tuples(
    st.sampled_from(["home", "home", "probe", "member", "null", "delete"]),
    st.sampled_from("abcdefgh"),
    st.integers(0, 1),
    st.integers(1, 4),
    st.tuples(st.integers(-3, 3), st.integers(-3, 3)),
    st.none(),
    st.booleans(),
)


@given(st.lists(events, max_size=60))
def test_scoring_in_bulk_agrees_with_each_arrival_s_own_candidates(events):
    bulk, single = Log(), Log()
    events = [(role, name, None if role == "delete" else place, *rest) for role, name, place, *rest in events]
    arrivals = [
        each for each in bulk.communities.read([bulk.record(*event) for event in events]) if not each.deleted
    ]
    one_by_one = [arrival for event in events if (arrival := single.write(*event))]
    for arrival, twin, found in zip(arrivals, one_by_one, best_matches(arrivals, 3), strict=True):
        assert arrival.candidates.ids == twin.candidates.ids
        rows = arrival.candidates.features @ np.eye(2)
        lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(arrival.features)
        cosines = dict(
            zip(arrival.candidates.ids, rows @ arrival.features / np.maximum(lengths, 1e-9), strict=True)
        )
        best = [cosine for cosine in sorted(cosines.values())[::-1][:3] if abs(cosine) > 1e-6]
        assert [each.score for each in found] == pytest.approx(best, abs=1e-5)
        assert [each.score for each in found] == pytest.approx([cosines[each.id] for each in found], abs=1e-5)


def test_the_matcher_merges_an_arrival_s_routes_and_keeps_to_the_size_limit(log):
    big = {"text": "\0" * 60_000}
    records = [log.record("member", f"m{n}", n % 2, 0, (n + 1, 1), big) for n in range(6)]
    records += [
        log.record(role, "a", community, 1, routes=3)
        for community, role in enumerate(["home", "probe", "probe"])
    ]
    [result] = match(log.communities.read(records), top=4, min_score=0)
    assert [each.id for each in result.candidates] == ["m5", "m4", "m3", "m2"]
    assert (result.routes, result.communities) == (3, [0, 1, 2])
    assert len(encode_matches(result)) <= MAX_VALUE_BYTES
    assert [bool(each.attrs) for each in result.candidates] == [True, True, False, False]


def test_only_so_many_probes_are_kept(log):
    log.communities.read([log.record("probe", f"p{number}", 1, 1) for number in range(MOST_PROBES + 50)])
    assert len(log.candidates(1)) == MOST_PROBES
    log.now += FRESH_MS
    assert len(log.candidates(1)) == MOST_OLDER_PROBES - 1  # The first visitor is among them.


@pytest.mark.parametrize(
    ("pause", "kept"), [(0, MOST_PROBES), (FRESH_MS, MOST_OLDER_PROBES), (PROBE_MS + 1, 0)]
)
def test_a_replay_keeps_the_probes_that_an_unbroken_reading_would(log, pause, kept):
    records = [
        log.record("probe", f"p{number}", 1, 1)._replace(key=b"1:") for number in range(MOST_PROBES + 50)
    ]
    log.now += pause
    records.append(log.record("home", "new", 1, 1))
    (replayed,) = Communities(space()).read(records, log.offset, log.now)
    assert replayed.candidates.ids == log.communities.read(records)[-1].candidates.ids
    assert len(replayed.candidates) == kept


def test_one_sparse_row_leaves_a_dense_community_dense(log):
    log.write("home", "odd", 1, 1, as_sparse=True)
    for name in "abcdef":
        features = log.write("home", name, 1, 1).candidates.features
    assert isinstance(features, np.ndarray) and features.tolist() == [[1, 0]] * 6


@pytest.mark.parametrize("width", [30, 131_072])
def test_products_of_sparse_rows_do_not_depend_on_the_width(width):
    matrix = sparse.random_array((50, 30), density=0.2, format="csr", dtype=np.float32, rng=0)
    matrix.resize(50, width)
    grown, some = GrowingRows(), np.array([3, 49, 3, 0])
    grown.extend(matrix, 0, 20)
    grown.extend(matrix, 20, 50)
    np.testing.assert_allclose(grown.products(some), (matrix[some] @ matrix.T).toarray(), atol=1e-6)


STEPS = st.tuples(
    st.sampled_from(["home", "probe", "member", "null", "delete"]),
    st.sampled_from("abc"),
    st.integers(1, 2),
    st.integers(0, 3),
    st.sampled_from([0, 0, PROBE_MS + 1]),
)


@given(st.lists(STEPS, max_size=20), st.lists(STEPS, max_size=20))
def test_a_restored_state_reads_on_as_the_original_does(earlier, later):
    def play(log, steps):
        for role, name, community, version, wait in steps:
            log.now += wait
            arrival = log.write(role, name, None if role == "delete" else community, version)
            yield arrival and sorted(arrival.candidates.ids), log.communities.members()

    original, restored = Log(), Log()
    list(play(original, earlier))
    stored = msgspec.msgpack.encode(original.communities.state())
    restored.communities.restore(msgspec.msgpack.decode(stored, type=CommunitiesState))
    restored.offset, restored.now = original.offset, original.now
    assert list(play(restored, later)) == list(play(original, later))


def test_asking_for_no_matches_gives_none(log):
    log.write("home", "a", 1, 1)
    arrival = log.write("home", "b", 1, 1)
    assert (arrival.best(0), best_matches([arrival], 0)) == ([], [[]])
