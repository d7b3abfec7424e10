"""Two workers and two matchers, and each role killed once, amid updates, deletes and a model swap."""

import psutil

import trainer
from tests.support.resolving import (
    clusters,
    couples,
    misspelt,
    offline_clusters,
    send,
    settled,
    start_resolver,
)
from tests.support.samples import people
from tests.support.system import wait_for


def test_resolved_ends_as_if_nothing_had_happened(system, record_model, tmp_path):
    system.publish(record_model)
    commands = {
        "worker": ["worker"],
        "match": ["match"],
        "trainer": ["trainer", "--state", tmp_path / "trainer"],
    }
    doomed = {role: system.start(*command) for role, command in commands.items()}
    system.start("worker")
    system.start("match")
    resolver = start_resolver(system, "--no-page")
    system.workers(2)

    records, steps = {}, list(couples(600, alone=200).items())

    def send_a_part(part):
        earlier = [name for name, fields in records.items() if fields]
        changes = dict(steps[part::5])
        changes |= dict.fromkeys(earlier[::25])
        changes |= {name: misspelt(records[name], part) for name in earlier[3::25]}
        changes |= dict(zip(earlier[7::50], people(len(earlier), 50 + part), strict=False))
        send(system, changes)
        records.update(changes)

    send_a_part(0)
    wait_for(lambda: system.count("resolved"), "the first answers")
    for part, (role, process) in enumerate(doomed.items(), 1):
        send_a_part(part)
        process.kill()
        system.start(*commands[role])
    trainer.train(trainer.Graph.from_records(people(200, 1)), communities=5).model.save(tmp_path / "next")
    swap = system.start("model", "publish", tmp_path / "next")
    send_a_part(4)
    (learning,) = wait_for(psutil.Process(resolver.pid).children, "a round of learning", 120)
    resolver.kill()
    start_resolver(system, "--no-page")
    assert swap.exit_status(120) == 0, swap.log

    assert clusters(settled(system)) == offline_clusters(records)
    assert not learning.is_running() or learning.status() == psutil.STATUS_ZOMBIE
