"""Once all is idle, `er` gives every live entity one community: the live model's, for its latest features."""

import random
import shutil
import signal
import time

import numpy as np
import pytest
from confluent_kafka.admin import NewPartitions

from snapstream import Producer
from snapstream.matching.communities import Communities
from snapstream.matching.space import FeatureSpace
from snapstream.operations.tail import tail_records
from tests.support.samples import WIDTH, FakeRecord, names, rows, save_graph, small_graph
from tests.support.system import wait_for

MANUAL = ["--refresh-growth", 0, "--retrain-growth", 0, "--no-retrain-on-drift"]


@pytest.fixture
def graph():
    return small_graph()


@pytest.fixture
def trainer_command(system, graph):
    return [
        "trainer",
        "--state",
        system.folder / "state",
        "--graph",
        save_graph(graph, system.folder / "graph"),
        *MANUAL,
    ]


def as_entities(graph):
    return dict(zip(graph.ids, graph.features, strict=True))


def wanted_places(system, entities):
    partitions = len(system.cluster.partitions("er"))
    homes = system.live_model().assign(np.array(list(entities.values()))).tolist()
    return {
        name: {(home % partitions, home): row.tobytes()}
        for (name, row), home in zip(entities.items(), homes, strict=True)
    }


def compacted_places(system):
    return {
        name: {place: fields["features"] for place, fields in places.items()}
        for name, places in system.compacted_members().items()
    }


def replayed_places(system):
    partitions = {}
    for each in system.stream("er"):
        record = FakeRecord(each.key, each.value, each.offset, each.timestamp, list(each.headers.items()))
        partitions.setdefault(each.partition, []).append(record)
    found = []
    for number, records in partitions.items():
        communities = Communities(FeatureSpace(WIDTH, system.live_model))
        communities.read(records)
        found += [
            (name, number, community) for community, ids in communities.members().items() for name in ids
        ]
    return sorted(found)


def assert_true(system, entities):
    wanted = wanted_places(system, entities)
    assert compacted_places(system) == wanted
    assert replayed_places(system) == sorted(
        (name, *place) for name, places in wanted.items() for place in places
    )


def settle(system, entities):
    wait_for(lambda: not system.catalogue().pending, "the last request")
    wait_for(lambda: compacted_places(system) == wanted_places(system, entities), "er to be true")
    assert_true(system, entities)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_invariant_holds_over_any_history(system, graph, trainer_command, stream_models, seed):
    chance, entities, ids = random.Random(seed), as_entities(graph), names(100) + list(graph.ids)[:100]
    system.publish(stream_models[0])
    system.start("worker")
    trainer = system.start(*trainer_command).says("agrees with")
    events = ["send"] * 10 + ["delete"] * 5 + ["publish"] * 3 + ["rollback"] * 2 + ["kill"] * 3 + ["refresh"]
    chance.shuffle(events)
    with Producer(system.connection) as producer:
        for step, event in enumerate(events):
            chosen = chance.sample(ids, 30)
            if event == "send":
                entities.update(zip(chosen, rows(30, step), strict=True))
                producer.send_many(chosen, rows(30, step))
            elif event == "delete":
                for name in chosen:
                    entities.pop(name, None)
                    producer.delete(name)
            elif event == "publish":
                live = system.catalogue().live.version
                system.publish(next(model for model in stream_models if model.version != live))
            elif event == "rollback":
                system.run("model", "rollback", stream_models[0].version, "--wait", 0)
            elif event == "refresh":
                system.run("model", "refresh", "--wait", 0)
            else:
                trainer.kill()
                trainer = system.start(*trainer_command).says("Metrics")
            time.sleep(chance.random() * 0.5)
    system.drained()
    settle(system, entities)
    assert trainer.stop() == 0


def test_a_lost_state_is_rebuilt_without_reviving_or_rewriting_anything(system, graph, trainer_command, live):
    entities = as_entities(graph)
    system.run(*trainer_command, "--once")
    assert system.count("er") == len(graph)
    system.start("worker")
    with Producer(system.connection) as producer:
        producer.delete("3")
        producer.send_many(["4", "new"], rows(2))
    del entities["3"]
    entities.update(zip(["4", "new"], rows(2), strict=True))
    system.drained()
    system.run(*trainer_command, "--once")
    written = system.count("er")

    shutil.rmtree(system.folder / "state")
    system.run(*trainer_command, "--once")
    assert system.count("er") == written
    assert_true(system, entities)

    edited = np.array(graph.features)
    edited[3:6] += 1
    np.save(system.folder / "graph/features.npy", edited)
    system.run(*trainer_command, "--once")
    assert_true(system, entities | {"5": edited[5]})


@pytest.mark.parametrize("published_first", [False, True])
def test_arrivals_sent_during_the_first_load_meet_their_duplicates(system, stream_models, published_first):
    graph = small_graph(40_000 if published_first else 600)
    if published_first:
        system.publish(stream_models[0])
    system.start("worker", "--er-budget", 0).says("Holding partitions")
    trainer = system.start(
        "trainer",
        "--state",
        system.folder / "state",
        "--graph",
        save_graph(graph, system.folder / "graph"),
        "--once",
    )
    with Producer(system.connection) as producer:
        trainer.says("Holding arrivals back")
        time.sleep(0.1)
        producer.send_many(names(50, "copy"), graph.features[-50:])
    assert trainer.exit_status(90) == 0
    system.drained()
    places = {each.key.decode().split(":")[1]: (each.partition, each.offset) for each in system.stream("er")}
    for copy, original in zip(names(50, "copy"), graph.ids[-50:], strict=True):
        assert places[copy][0] == places[original][0]
        assert places[copy][1] > places[original][1]


def test_new_places_come_before_the_pointer_moves_and_old_ones_go_after_the_workers_follow(
    system, graph, trainer_command, stream_models
):
    first, second = stream_models
    system.publish(first)
    trainer = system.start(*trainer_command).says("agrees with")
    worker = system.start("worker").says("Routing with")
    system.workers(1)
    worker.signal(signal.SIGSTOP)
    system.publish(second)
    wait_for(lambda: system.catalogue().live.version == second.version, "the pointer")
    time.sleep(1)
    homes = zip(first.assign(graph.features).tolist(), second.assign(graph.features).tolist(), strict=True)
    both = {name: set(pair) for name, pair in zip(graph.ids, homes, strict=True)}
    assert {
        name: {community for _, community in places} for name, places in compacted_places(system).items()
    } == both
    worker.signal(signal.SIGCONT)
    trainer.says("agrees with", times=2)
    assert_true(system, as_entities(graph))
    assert "anyway" not in trainer.log


def test_communities_move_whole_when_er_gains_partitions(system, graph, trainer_command, live):
    trainer = system.start(*trainer_command).says("agrees with")
    worker = system.start("worker").says("Routing with")
    system.admin.create_partitions([NewPartitions(system.topic("er"), 7)])[system.topic("er")].result()
    trainer.says("agrees with", times=2)
    worker.says("Routing with", times=2)
    system.send(names(50), rows(50))
    system.drained()
    assert_true(system, as_entities(graph) | dict(zip(names(50), rows(50), strict=True)))


def test_compaction_erases_a_deleted_entity_s_features_probes_included(system, trainer_command, live):
    system.set_config("er", min_compaction_lag_ms=500, max_compaction_lag_ms=1000, segment_ms=500)
    system.run(*trainer_command, "--once")
    system.start("worker", "--er-budget", 0.5)
    secret = rows(1, seed=99)
    system.send(["secret"], secret)
    system.drained()
    assert system.er("probe")
    system.run(*trainer_command, "--once")
    with Producer(system.connection) as producer:
        producer.delete("secret")
        producer.flush()
        system.drained()
        system.run(*trainer_command, "--once")

        def erased():
            producer.delete("a write to every partition closes its segment")
            return not any(
                secret.tobytes() in (record.value or b"") for record in tail_records(system.cluster, "er")
            )

        wait_for(erased, "compaction")
    assert not any(secret.tobytes() in path.read_bytes() for path in (system.folder / "state").iterdir())


def test_a_second_trainer_is_refused_on_one_folder_and_fences_the_first_from_another(
    system, trainer_command, live
):
    first = system.start(*trainer_command).says("agrees with")
    assert "Another trainer is using" in system.run(*trainer_command, check=False).stderr
    system.start("trainer", "--state", system.folder / "other").says("agrees with")
    assert first.exit_status() == 1
    assert "Another trainer has started" in first.log
    system.run("topics", "create", "--prefix", other := f"{system.connection.prefix}b", "--partitions", 1)
    assert "another er topic" in system.run(*trainer_command, "--prefix", other, check=False).stderr


def test_a_graph_that_cannot_be_loaded_leaves_the_stream_as_it_was(system, live):
    np.save(system.folder / "features.npy", rows(9)[:, :3])
    refused = system.run("trainer", "--state", system.folder / "state", "--graph", system.folder, check=False)
    assert f"has 3 features, but these topics have {WIDTH}" in refused.stderr
    assert system.catalogue().trainer is None
