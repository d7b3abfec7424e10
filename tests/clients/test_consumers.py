import json
import threading
import time
from collections import defaultdict

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from snapstream import ErConsumer, LpConsumer, Producer
from snapstream.kafka.group_reader import GroupReader
from tests.support.samples import names, rows
from tests.support.system import wait_for
from trainer import Graph
from trainer.graph.folder import load_arrivals, load_matches


def test_a_restarted_consumer_has_its_members_and_resumes_at_the_unfinished_arrival(system, live):
    system.start("worker", "--er-budget", 0)
    same = np.tile(rows(1), (6, 1))
    with Producer(system.connection) as producer:
        for name, row in zip("abcdef", same, strict=True):
            producer.send(name, row, {"name": name})
    system.drained()

    finished = []
    with pytest.raises(ZeroDivisionError), ErConsumer("g", system.connection) as consumer:
        for arrival in consumer:
            assert arrival.candidates.ids == finished
            finished.append(arrival.id if len(finished) < 3 else 1 / 0)
    with Producer(system.connection) as producer:
        producer.delete(finished[0])
    system.drained()
    system.send(["late"], same[:1])
    system.drained()

    with ErConsumer("g", system.connection, idle_timeout=1) as consumer:
        *rest, late = consumer
    assert sorted(finished + [arrival.id for arrival in rest]) == list("abcdef")
    assert rest[0].candidates.attrs == [{"name": name} for name in finished[1:]]
    assert sorted(late.candidates.ids) == sorted(set("abcdef") - {finished[0]})
    np.testing.assert_array_equal(late.features, same[0])
    assert system.lag("er", "g") == 0


def test_a_late_matcher_publishes_nothing_of_what_was_deleted_but_the_delete(system, live):
    system.start("worker")
    with Producer(system.connection) as producer:
        producer.send("secret", rows(1), {"name": "to be forgotten"})
        producer.send_many(names(20_000), rows(20_000, seed=1))
        producer.send("copy", rows(1))
        producer.flush()
        system.drained()
    assert "Sent 1 delete" in system.run("delete", "secret").stdout
    system.drained()
    system.run("match", "--idle-timeout", 1)
    mentions = [json.loads(each.value) for each in system.stream("matches") if b"secret" in each.value]
    assert {(each["id"], each["deleted"], len(each["attrs"])) for each in mentions} == {("secret", True, 0)}
    with LpConsumer("g", system.connection, idle_timeout=1, deletes=True) as consumer:
        assert {each.id for each in consumer if each.deleted} == {"secret"}


def test_a_consumer_that_joins_moves_only_its_own_partitions(system, live):
    def held(count):
        def balanced():
            members = system.cluster.members(system.connection.matcher_group)
            found = {each.name: set(each.partitions) for each in members if each.partitions}
            return len(found) == count and sum(map(len, found.values())) == 4 and found

        system.start("match")
        return wait_for(balanced, f"{count} matchers")

    *_, before, after = map(held, (1, 2, 3))
    assert sum(len(before[name] - after[name]) for name in before) == 1
    assert all(after[name] <= before[name] for name in before)


def test_the_lp_consumer_gives_each_arrival_once_with_the_model_s_routes(system, live):
    system.start("worker")
    features = rows(50)
    system.send(range(50), features)
    system.drained()
    arrivals = []
    for _ in range(2):
        with LpConsumer("g", system.connection, idle_timeout=1) as consumer:
            arrivals += consumer
    arrivals.sort(key=lambda arrival: int(arrival.id))
    np.testing.assert_allclose([each.embedding for each in arrivals], live.embed(features), atol=1e-4)
    for arrival, row in zip(arrivals, features, strict=True):
        assert 0 < len(arrival.targets) <= 8
        for target in arrival.targets:
            routes = live.lp_routes(row[None], target.relation, target.inverse)
            assert sorted(target.communities) == routes.nonzero()[1].tolist()


def test_matchers_that_join_and_leave_miss_no_copy(system, live):
    system.start("worker")
    originals = rows(900)
    system.send(names(900), originals)
    first = system.start("match")
    system.drained()
    for third, change in enumerate(
        [lambda: None, lambda: system.start("match").says("Matching"), first.stop]
    ):
        change()
        part = slice(300 * third, 300 * third + 300)
        system.send(names(900, "copy")[part], originals[part])
        system.drained()
        system.drained("er", system.connection.matcher_group)
    results = [json.loads(each.value) for each in system.read("matches")]
    found = {
        each["id"]
        for each in results
        for best in each["candidates"][:1]
        if f"copy{best['id'][1:]}" == each["id"]
    }
    assert found == set(names(900, "copy"))


def test_killed_workers_and_matchers_find_what_comparing_everything_finds(system, shared_data):
    example = shared_data / "duplicates/dblp-acm"
    graph, arrivals = Graph.load(example), load_arrivals(example)
    best = (normalize(arrivals.features) @ normalize(graph.features).T).toarray().argmax(axis=1)
    exhaustive = [
        (arrivals.ids[a], str(k)) for a, k in load_matches(example, graph, arrivals).tolist() if best[a] == k
    ]

    system.run(
        "trainer", "--state", system.folder / "state", "--graph", example, "--once", "--communities", 64
    )
    doomed = [system.start("worker"), system.start("match")]
    system.start("worker"), system.start("match")
    system.workers(2)
    wait_for(lambda: len(system.cluster.members(system.connection.matcher_group)) == 2, "two matchers")
    system.send(arrivals.ids[:1200], arrivals.features[:1200])
    wait_for(lambda: system.count("matches"), "the first matches")
    for process in doomed:
        process.kill()
    system.send(arrivals.ids[1200:], arrivals.features[1200:])
    system.drained()
    system.drained("er", system.connection.matcher_group)

    known = defaultdict(dict)
    for result in (json.loads(each.value) for each in system.stream("matches")):
        known[result["id"]] |= {
            each["id"]: each["score"] for each in result["candidates"] if each["id"].isdigit()
        }
    found = sum(
        known[name].get(partner, -1) >= max(known[name].values(), default=0) for name, partner in exhaustive
    )
    print(f"{found} of {len(exhaustive)} pairs")
    assert found >= 0.99 * len(exhaustive)


def test_a_member_closes_at_once_although_it_has_just_been_given_partitions(system):
    readers = [GroupReader(system.connection, system.topic("lp"), "closing") for _ in range(2)]
    while not all(each.shares for each in readers):
        for each in readers:
            each.poll(0.05)
    readers[0].close()
    time.sleep(2.5)  # The other is given the first one's partitions, but does not poll.
    closing = threading.Thread(target=readers[1].close, daemon=True)
    closing.start()
    closing.join(20)
    assert not closing.is_alive()
