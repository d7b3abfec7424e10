import logging

from hypothesis import given
from hypothesis import strategies as st

from snapstream.monitoring.logs import FloodFilter
from snapstream.worker.progress import Batch, Progress


@given(st.permutations(range(6)))
def test_only_the_finished_prefix_is_ever_committed(order):
    progress = Progress()
    batches = [Batch([], {"partition": (10 * (number + 1), "layout")}) for number in range(6)]
    for batch in batches:
        progress.begin(batch)
    for count, number in enumerate(order, 1):
        progress.finish(batches[number])
        prefix = min(order[count:], default=6)
        assert progress.uncommitted() == ({"partition": (10 * prefix, "layout")} if prefix else {})
    progress.note_commit(progress.uncommitted())
    assert progress.uncommitted() == {}


def test_a_flood_from_one_line_does_not_silence_another():
    flood = FloodFilter()
    lines = [logging.makeLogRecord({"lineno": line}) for line in [1] * 1000 + [2]]
    assert [record.lineno for record in lines if flood.filter(record)] == [1] * 10 + [2]
