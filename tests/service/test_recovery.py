"""Topics that are deleted and made again, and a trainer that dies while it holds the workers back."""

import os
import shutil

from snapstream import Producer
from tests.service.test_membership import MANUAL, as_entities, assert_true, settle
from tests.support.samples import names, rows, save_graph, small_graph
from tests.support.system import wait_for


def delete_topics(system, *topics):
    for deletion in system.admin.delete_topics(list(map(system.topic, topics))).values():
        deletion.result()
    wait_for(lambda: not any(map(system.cluster.exists, topics)), "the topics to go")


def test_er_and_models_are_restored_whether_the_trainer_runs_or_not(system, stream_models):
    graph, state = small_graph(), system.folder / "state"
    command = ["trainer", "--state", state, "--graph", save_graph(graph, system.folder / "graph"), *MANUAL]
    for model in stream_models:
        system.publish(model)
    system.run("model", "rollback")
    worker = system.start("worker")
    with Producer(system.connection) as producer:
        producer.send_many(names(50), rows(50))
        producer.delete("3")
    entities = as_entities(graph) | dict(zip(names(50), rows(50), strict=True))
    del entities["3"]
    system.drained()
    worker.stop()
    service = system.start(*command).says("agrees with")

    delete_topics(system, "er")
    service.says("was deleted; waiting")
    system.cluster.create_topics(4)
    service.says("restoring its members").says("agrees with", times=2)
    assert_true(system, entities)

    delete_topics(system, "models")
    system.cluster.create_topics(4)
    service.says(f"publishing {stream_models[0].version} again")
    wait_for(lambda: system.catalogue().live and not system.catalogue().is_loading, "the live model")
    settle(system, entities)
    assert service.stop() == 0

    delete_topics(system, "er", "models")
    system.cluster.create_topics(3)
    system.run(*command, "--once")
    assert system.catalogue().live.layout == (stream_models[0].version, 3)
    assert system.catalogue().live.pinned
    assert_true(system, entities)

    shutil.rmtree(state)
    system.run(*command, "--once")
    assert_true(system, entities)


def test_workers_go_on_after_a_trainer_is_killed_in_its_first_load(system, live):
    (system.folder / "graph").mkdir()
    os.mkfifo(system.folder / "graph/features.npy")  # Nobody writes to it, so the load never ends.
    service = system.start("trainer", "--state", system.folder / "state", "--graph", system.folder / "graph")
    service.says("Holding arrivals back")
    system.start("worker").says("to finish its first load")
    system.send(names(10), rows(10))
    assert system.count("er") == 0
    assert service.alive
    service.kill()
    system.drained()
    assert len(system.er("home")) == 10
