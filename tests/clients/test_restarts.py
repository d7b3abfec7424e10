"""A consumer with a folder of its own goes on from its copy, and sees what a full replay would."""

import pytest

from snapstream import ErConsumer, Producer
from snapstream.clients.snapshots import Snapshots
from snapstream.kafka.reader import Reader
from snapstream.matching.communities import Communities
from tests.support.samples import names, rows
from tests.support.system import wait_for


@pytest.fixture
def decoded(monkeypatch):
    """The offsets that consumers have applied."""
    offsets, read = [], Communities.read

    def counting(self, records, *more):
        offsets.extend(each.offset for each in records)
        return read(self, records, *more)

    monkeypatch.setattr(Communities, "read", counting)
    return offsets


def seen(system, group, state=None):
    system.drained()
    with ErConsumer(group, system.connection, idle_timeout=0.5, state=state) as consumer:
        return {(each.id, each.community): (sorted(each.candidates.ids), each.best()) for each in consumer}


def test_a_restart_reads_only_what_is_new_unless_its_copy_is_damaged(system, live, decoded):
    state = system.folder / "state"
    system.start("worker")
    system.send(names(200), rows(200), [{"secret": f"of {name}."} for name in names(200)])
    assert len(seen(system, "kept", state)) == system.count("er")
    for stage in range(2):
        before = system.cluster.offsets("er")
        with Producer(system.connection) as producer:
            producer.send_many([f"copy{stage}-{name}" for name in names(200)], rows(200))
            producer.send("e1", rows(1, stage + 5)[0])
            producer.delete("e7")
        if stage:
            for path in state.iterdir():
                path.write_bytes(path.read_bytes().replace(b"secret", b"SECRET"))
        decoded.clear()
        found = seen(system, "kept", state)
        assert len(decoded) == system.count("er") - (0 if stage else sum(before.values()))
        system.cluster.commit(f"replayed{stage}", before)
        assert found == seen(system, f"replayed{stage}")
        assert not any(b"of e7." in path.read_bytes() for path in state.iterdir())


def test_a_copy_that_compaction_has_overtaken_is_passed_over(system, live, decoded):
    state = system.folder / "state"
    system.start("worker", "--er-budget", 0)
    system.send(["a", "b"], rows(1).repeat(2, axis=0))
    [(_, community), _] = seen(system, "kept", state)
    key = system.cluster.partitions("er")[community % 4]
    assert Snapshots(state, system.cluster.identity("er")).load(key.partition).offset == 2
    assert Snapshots(state, "another topic").load(key.partition) is None

    system.set_config("er", min_compaction_lag_ms=1, segment_ms=1, min_cleanable_dirty_ratio=0.01)

    def has_a_gap():
        system.send(["a"], rows(1))
        system.drained()
        with Reader(system.connection, {key: 2}) as reader:
            return next(reader.past({key: 3})).records[0].offset > 2

    wait_for(has_a_gap, "compaction")
    decoded.clear()
    assert seen(system, "kept", state)["a", community][0] == ["b"]
    assert min(decoded) == 1
