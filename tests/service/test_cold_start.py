"""With no graph, the first model is learnt from what waits; later ones give records a second chance."""

import json
import signal
from collections import defaultdict

import numpy as np
import pytest

from snapstream import Producer
from snapstream.kafka.progress import Heartbeat
from snapstream.wire.records import PlainRecord
from tests.service.test_membership import assert_true
from tests.support.samples import WIDTH, names, people, rows, small_graph
from tests.support.system import wait_for
from trainer.service.backlog import Backlog, Waiting
from trainer.service.first_entities import NothingValid, first_entities
from trainer.service.refresh import Recipe


def is_idle(system):
    group = system.connection.trainer_group
    notes = {each.metadata for each in system.cluster.committed(group, "er").values()}
    return system.lag("er", group) == 0 and {*map(Heartbeat.read, notes)} == {Heartbeat(True, "")}


def send_records(system, source, records):
    with Producer(system.connection) as producer:
        producer.send_many(names(len(records), f"{source}/"), attrs=records, source=source, distinct=True)


def test_one_record_is_enough_and_a_new_source_is_compared_again_even_after_a_kill(system):
    command = ["trainer", "--state", system.folder / "state", "--ignore", "note"]
    assert "nothing is waiting" in system.run(*command, "--once", check=False).stderr
    assert system.catalogue().trainer is None
    service, worker = system.start(*command).says("no model yet"), system.start("worker")
    wait_for(lambda: is_idle(system), "the trainer's first report")
    system.send_raw("entities", [(b"bad", b"{"), (b"empty", b'{"attrs": {"note": "ignored"}}')])
    service.says("Nothing that waits on the entities topic is a valid entity.")

    records = people(150)
    send_records(system, "crm", records[:1])
    system.drained()
    assert [each["id"] for each in system.er("home")] == ["crm/0"]
    assert {each.key for each in system.read("dlq")} == {b"bad", b"empty"}
    assert system.live_model().ignored == ("note",)

    send_records(system, "crm", records)
    service.says("150 records are compared again")
    assert system.live_model().communities == 12

    send_records(system, "shop", [{"customer": each["name"], "town": each["town"]} for each in records])
    service.says("Starting a full refresh (source): the model has seen no record of the source 'shop'.")
    system.drained()
    worker.signal(signal.SIGSTOP)
    service.says("is live", times=3).kill()
    worker.signal(signal.SIGCONT)
    assert service.log.count("compared again") == 1
    service = system.start(*command).says("150 records are compared again")
    wait_for(lambda: is_idle(system), "the trainer to finish")
    assert "Starting a" not in service.log

    model, routes = system.live_model(), defaultdict(list)
    assert model.sources == ("crm", "shop")
    for probe in system.er("probe"):
        if probe["model"] == model.version:
            routes[probe["id"]].append(probe)
    assert set(routes) == set(names(150, "shop/"))
    members, met = system.compacted_members(), 0
    for name, probes in routes.items():
        [((_, home), member)] = members[name].items()
        communities = [each["community"] for each in probes]
        assert home in communities
        facts = {(each["routes"], each["source"], each["distinct"], *each["origin"]) for each in probes}
        assert facts == {(len(probes), "shop", True, *member["origin"])}
        met += any(community in communities for _, community in members[name.replace("shop", "crm")])
    assert met >= 144


def test_what_the_first_model_learnt_from_is_no_growth_and_a_purge_shrinks_it(system):
    graph, command = small_graph(), ["trainer", "--state", system.folder / "state", "--once"]
    with Producer(system.connection, space="encoder 1") as producer:
        producer.send_many(graph.ids, graph.features)
        producer.send_many(["narrow"], rows(1)[:, :3])
        producer.send_edges((str(row), "follows", str(row + 1)) for row in range(100))
    system.run(*command)
    model = system.live_model()
    assert (model.width, model.space, model.communities) == (WIDTH, "encoder 1", 24)
    assert model.relations == ("follows",)
    assert "Starting a" not in system.run(*command).stderr

    system.start("worker")
    system.drained()
    assert "Starting a" not in system.run(*command).stderr
    assert (len(system.er("home")), system.er("member"), system.count("dlq")) == (600, [], 1)
    assert "space 'encoder 1', not 'other'" in system.run(*command, "--space", "other", check=False).stderr

    with Producer(system.connection) as producer:
        producer.delete_many(list(graph.ids)[9:])
    system.drained()
    system.run(*command)
    assert system.live_model().communities == 3


def test_a_bulk_send_after_one_entity_is_held_back_until_a_model_has_learnt_from_it(system):
    service = system.start("trainer", "--state", system.folder / "state", "--communities", 20)
    worker = system.start("worker")
    features = small_graph(9000).features
    system.send(["first"], features[:1])
    system.drained()
    tiny = system.live_model()
    with system.load(lambda sent: features[np.arange(sent, sent + 200) % 9000]) as sent:
        service.says("Starting a full refresh (flood)")
        worker.says("Waiting for `snapstream trainer`")
        routed = len(sent)
        wait_for(lambda: len(sent) > routed + 2000, "more to be sent")
    system.drained()
    wait_for(lambda: is_idle(system), "the trainer to finish")
    assert service.log.count("Starting a") == 1
    assert (system.live_model().communities, system.live_model().sizes.sum()) == (20, len(sent) + 1)
    assert sum(each["model"] == tiny.version for each in system.er("home")) < len(sent)
    entities = dict(zip(sent, features[np.arange(len(sent)) % 9000], strict=True))
    assert_true(system, entities | {"first": features[0]})


def test_a_large_backlog_is_sampled_by_id(system):
    for seed in (0, 1):
        system.send(names(2000), rows(2000, seed))
    with Backlog(system.cluster, most_bytes=400_000) as backlog:
        wait_for(lambda: backlog.read() is None or backlog.count == 4000, "the backlog")
    keys = [each.key for records in backlog.waiting.records.values() for each in records]
    assert backlog.waiting.share == 0.25
    assert 400 < len(set(keys)) == len(keys) / 2 < 600


def waiting(*values, keys="abcdefgh"):
    encoded = [value and json.dumps(value).encode() for value in values]
    return Waiting({0: [PlainRecord(keys[at].encode(), value, at, 1) for at, value in enumerate(encoded)]})


def sparse(index, **more):
    return {"features": {"indices": [index], "values": [1.0], **more}}


RECORD, PAIR = {"attrs": {"name": "Ada"}}, {"features": [1, 2]}


@pytest.mark.parametrize(
    ("sent", "width", "space", "ids"),
    [
        (waiting(PAIR, RECORD, RECORD), None, None, "bc"),
        (waiting(PAIR, {"attrs": {"name": "?"}}, {"attrs": {}}), 2, None, "a"),
        (waiting({"features": [1]}, PAIR, PAIR, {"features": []}), 2, None, "bc"),
        (waiting(*[PAIR | {"space": name} for name in "yxx"], PAIR), 2, "x", "bcd"),
        (waiting(sparse(5, width=50), sparse(7)), 50, None, "ab"),
        (waiting(sparse(5), sparse(100), sparse(2**31), PAIR), 128, None, "ab"),
        (waiting(RECORD, RECORD, None, keys="aba"), None, None, "b"),
    ],
)
def test_the_first_model_is_of_the_kind_that_most_valid_entities_are(sent, width, space, ids):
    first = first_entities(sent, None, Recipe())
    assert (first.form.width, first.space, "".join(each.id for each in first.entities)) == (width, space, ids)


def test_the_cause_is_named_when_nothing_valid_waits():
    with pytest.raises(NothingValid, match="space 'old', but the model takes 'new'"):
        first_entities(waiting(PAIR | {"space": "old"}), None, Recipe(space="new"))
