"""When a round starts, and what it makes of the answers that were given meanwhile."""

import time
from unittest.mock import patch

import pytest

from snapstream.resolver.service.decisions import decide
from snapstream.resolver.service.join import LONGEST_WAIT_SECONDS, Join, JoinedArrival, Part, PartCandidate
from snapstream.resolver.service.schedule import ENDED_SECONDS, QUIET_SECONDS, Round, RoundSchedule
from snapstream.resolver.service.store import DECIDED, WAITING, ResolverStore, StoredRecord
from snapstream.resolver.weights import Weights
from snapstream.wire.parsing import pack
from snapstream.wire.records import GRAPH_ORIGIN, pack_origin

RECORDS = 1_000_000


@pytest.fixture
def schedule():
    """At the time 1,000, a round of ten minutes has ended."""
    schedule = RoundSchedule(Round(), 0)
    schedule.finish(Round(RECORDS, RECORDS, seconds=600), 1000)
    return schedule


def test_amid_a_stream_rounds_keep_to_a_quarter_of_the_time(schedule):
    assert not schedule.may_start(2 * RECORDS, False, QUIET_SECONDS, 2500)
    assert schedule.may_start(2 * RECORDS, False, QUIET_SECONDS, 2600)


def test_the_end_of_a_bulk_send_waits_for_no_pause_but_that_after_a_failure(schedule):
    assert schedule.may_start(2 * RECORDS, False, ENDED_SECONDS, 1010)
    assert not schedule.may_start(RECORDS + 500, True, ENDED_SECONDS, 1010)
    pause = schedule.fail(1020)
    assert not schedule.may_start(2 * RECORDS, False, ENDED_SECONDS, 1021)
    assert schedule.may_start(2 * RECORDS, False, ENDED_SECONDS, 1020 + pause)


def test_a_round_that_started_early_adds_no_debt(schedule):
    schedule.finish(Round(2 * RECORDS, 2 * RECORDS, seconds=600), 1600)
    assert schedule.may_start(2 * RECORDS + 1, True, 0, 1000 + 4 * 600)


def test_second_answers_are_left_to_a_round_only_if_it_is_sure_to_come(schedule):
    assert not schedule.is_sure_to_follow(RECORDS + 500, RECORDS)
    assert schedule.is_sure_to_follow(2 * RECORDS, RECORDS)
    schedule.fail(1020)
    assert not schedule.is_sure_to_follow(2 * RECORDS, RECORDS)


def test_parts_that_never_become_whole_do_not_pile_up():
    join, parts = Join(), [Part(str(number), GRAPH_ORIGIN, [], "m", 4, [0]) for number in range(20_000)]
    assert join.add(parts[:10_001], {}, late={"7"}).keys() == {"7"}
    with patch("time.monotonic", return_value=time.monotonic() + LONGEST_WAIT_SECONDS + 1):
        assert len(join.add(parts[10_001:], {}, late=())) == 10_000


@pytest.mark.parametrize(("is_applying", "changes"), [(False, 2), (True, 3)])
def test_a_first_answer_calls_for_another_round_only_if_this_one_may_have_passed_it(is_applying, changes):
    with ResolverStore(None) as store:
        store.put(
            StoredRecord(row, name, pack_origin(GRAPH_ORIGIN), "", False, state, store.next_change())
            for row, (name, state) in enumerate([("old", DECIDED), ("new", WAITING)])
        )
        store.put_contents((row, pack({"name": "Ada Lovelace, London 1815"}), None) for row in range(2))
        arrivals = {"new": JoinedArrival(GRAPH_ORIGIN, 0, {}, {"old": PartCandidate("old", 1)})}
        rows = decide(store, Weights.untrained(), arrivals, store.by_id(["old", "new"]), 2, is_applying, 0.5)
        assert (set(rows), store.changes) == ({0, 1}, changes)
