import json
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

import trainer
from snapstream import Model, Producer
from snapstream.model.made import Made
from snapstream.operations.delay import consumer_delay
from snapstream.wire.models import Catalogue, Live, Request
from snapstream.wire.records import pack_origin
from tests.support.samples import names, rows, save_graph, small_graph
from tests.support.system import wait_for
from trainer.evaluation.scores import accuracy
from trainer.graph.folder import load_labels
from trainer.projector.drift import DRIFT_THRESHOLD, drift
from trainer.service.candidate import learn
from trainer.service.graphs import store_graph, stored_graph
from trainer.service.ingest import Ingest
from trainer.service.provenance import how_made, why_not_retrain
from trainer.service.refresh import Order, Recipe
from trainer.service.store import Store
from trainer.service.stored import Stored
from trainer.service.triggers import Policy, Triggers


def start_trainer(system, graph, *options):
    folder = save_graph(graph, system.folder / "graph")
    return system.start("trainer", "--state", system.folder / "state", "--graph", folder, *options)


def test_growth_starts_a_refresh_but_not_after_a_rollback_until_one_is_asked_for(system, live):
    graph = small_graph()
    service = start_trainer(system, graph).says("agrees with")
    system.start("worker")
    assert service.get("/readyz")[0] == service.get("/healthz")[0] == 200
    system.send(names(70), graph.features[:70])
    service.says("Starting a light refresh (growth): the graph has changed by 1")
    system.send(["meanwhile"], graph.features[-1:])
    wait_for(
        lambda: service.metric("snapstream_records_in_total", topic="er") == system.count("er"), "ingest"
    )
    service.says("agrees with", times=2)
    assert service.metric("snapstream_refreshes_total", kind="light", trigger="growth", outcome="passed") == 1

    assert f"{live.version} is live, and pinned" in system.run("model", "rollback").stdout
    system.send(names(100, "more"), graph.features[500:])
    system.drained()
    service.says("agrees with", times=3)
    assert service.stop() == 0
    assert "Starting a" not in system.run("trainer", "--state", system.folder / "state", "--once").stderr

    assert "queued" in system.run("model", "refresh", "--full", "--wait", 0).stdout
    assert (
        "Starting a full refresh (command)"
        in system.run("trainer", "--state", system.folder / "state", "--once").stderr
    )
    assert json.loads(system.run("status", "--json").stdout)["model"]["pinned"] is False


def test_a_worse_candidate_is_not_published(system, live):
    guide = system.folder / "guide.csv"
    guide.write_text(
        "id,label\n" + "".join(f"{row},{'rare' if row == 0 else 'usual'}\n" for row in range(600))
    )
    service = start_trainer(system, small_graph(), "--guide", guide, "--communities", 2).says("agrees with")
    refused = system.run("model", "refresh", "--full", check=False)
    assert f"The trainer kept model {live.version}" in refused.stderr
    assert "candidate rejected" in service.log
    assert service.metric("snapstream_rejections_total") == 1
    assert list(system.catalogue().manifests) == [live.version]


def test_a_class_that_arrives_later_is_learned_without_being_asked(system, shared_data):
    whole = trainer.Graph.load(shared_data / "graphs/acm").with_relations(["PAP"])
    labels = load_labels(shared_data / "graphs/acm", whole)
    order = np.argsort(labels == 2, kind="stable")
    graph, labels, known = whole.subgraph(order), labels[order], int((labels != 2).sum())
    service = start_trainer(system, graph.subgraph(np.arange(known)), "--communities", 3)
    system.start("worker")
    from_scratch = accuracy(labels, trainer.train(graph, 3).model.assign(graph.features))
    service.says("agrees with")
    assert accuracy(labels, system.live_model().assign(graph.features)) < from_scratch - 0.1

    edges = graph.relations["PAP"]
    new = np.maximum(edges.row, edges.col) >= known
    with Producer(system.connection) as producer:
        producer.send_edges(
            (source, "PAP", target) for source, target in zip(edges.row[new], edges.col[new], strict=True)
        )
        producer.send_many(np.arange(known, len(graph)), graph.features[known:])
    service.says("Starting a full refresh (drift)")
    wait_for(
        lambda: accuracy(labels, system.live_model().assign(graph.features)) > from_scratch - 0.03,
        "the new class",
        120,
    )


def test_edges_may_come_first_and_bad_ones_go_to_the_dlq(system, live):
    with Producer(system.connection) as producer:
        producer.send_edges(
            [("a", "cites", "b\0c"), ("a", "cites", "never sent"), ("b\0c", "likes", "a")] * 2
        )
        producer.send_edges([("a", "likes", "a")])
        producer.delete_edges([("a", "likes", "a"), ("a", "never used", "a")])
        producer.send_many(["a", "b\0c"], rows(2))
    system.send_raw("edges", [(b"k", b'{"source": "a"}')])
    system.start("worker")
    system.drained()
    for _ in range(2):
        system.run("trainer", "--state", system.folder / "state", "--once")
    graph = stored_graph(Store(system.folder / "state", writable=False))
    found = {
        name: [(graph.ids[a], graph.ids[b]) for a, b in zip(*edges.coords, strict=True)]
        for name, edges in graph.relations.items()
    }
    assert found == {"cites": [("a", "b\0c")], "likes": [("b\0c", "a")]}
    [letter] = system.read("dlq")
    assert letter.headers["snapstream.error"] == b"bad_edge"

    ends = system.cluster.offsets("er")
    system.cluster.commit("slow", dict.fromkeys(ends, 0))
    system.cluster.commit("quick", ends)
    age = time.time() - min(each.timestamp for each in system.stream("er")) / 1000
    assert age <= consumer_delay(system.cluster, "slow", "er") < age + 30
    assert consumer_delay(system.cluster, "quick", "er") == 0


def test_a_bulk_send_of_ordinary_rows_does_not_read_as_drift(system):
    graph = small_graph(9000, 30)
    known = graph.subgraph(np.arange(3000))
    system.publish(trainer.train(known, 30).model)
    system.send(names(6000), graph.features[3000:])
    system.start("worker", "--er-budget", 0)
    system.drained()
    with closing(Store(system.folder / "state")) as store:
        store_graph(store, known)
        with closing(Ingest(system.cluster, store, None)) as ingest:
            while not ingest.reached(ingest.survey()):
                ingest.step(0.1, None)
        sample = np.array([3000 + int(name[1:]) for name in ingest.arrivals.items])
    assert len(set(sample)) == 1000
    model = system.live_model()
    assert drift(model, graph.features[sample]) < 0.1
    one_partition = graph.features[model.assign(graph.features) % 4 == 0][:1000]
    assert drift(model, one_partition) > DRIFT_THRESHOLD


def test_a_published_model_is_never_retrained_unasked_and_an_order_replaces_a_refresh(system, live):
    graph = small_graph()
    command = [
        "trainer",
        "--state",
        system.folder / "state",
        "--graph",
        save_graph(graph, system.folder / "g"),
    ]
    assert "need a running trainer" in system.run(*command, "--once").stderr
    system.send(names(400), graph.features[:400] + 5)
    system.start("worker")
    system.drained()
    service = system.start(*command).says("Starting a")
    assert "Starting a light refresh (growth)" in service.log
    assert "since it was published, not trained here" in service.log
    [learner] = wait_for(psutil.Process(service.pid).children, "the refresh's process")
    learner.suspend()
    system.run("model", "refresh", "--wait", 0)
    service.says("Giving up the refresh, since an operator asked for a light refresh.")


@pytest.mark.parametrize(
    ("made", "recipe", "obstacle"),
    [
        (Made("auto", False, None, "trainer"), Recipe(), None),
        (Made("auto", True, 3, "trainer"), Recipe(guide="types.csv"), None),
        (Made("auto", True, 3, "trainer"), Recipe(), "it was trained with a guide"),
        (Made("snapkg", False, None, "trainer"), Recipe(), "it was taught by snapkg, not auto"),
        (Made("auto", False, None), Recipe(), "it was published, not trained here"),
        (None, Recipe(), "it was published, not trained here"),
    ],
)
def test_what_keeps_a_full_refresh_from_starting_by_itself(made, recipe, obstacle):
    assert why_not_retrain(made, recipe) == obstacle


@pytest.mark.parametrize(
    ("last_request", "is_own"),
    [
        (None, True),
        (Request("1", "full"), True),
        (Request("1", "light"), False),
        (Request("1", "publish"), False),
    ],
)
def test_a_model_of_format_1_is_the_trainer_s_own_unless_it_may_have_been_published(
    tmp_path, stream_models, last_request, is_own
):
    model = replace(stream_models[0], made=None)
    catalogue = Catalogue(
        live=Live(model.version, 4, request="1" if last_request else ""), request=last_request
    )
    made = how_made(model, catalogue, Store(tmp_path), Recipe())
    assert made == (Made("auto", False, None, "trainer") if is_own else None)


@pytest.fixture(scope="module")
def model_of_100():
    return trainer.train(small_graph(100)).model


def triggers_after(tmp_path, policy, changes):
    """Sends that many new entities to a graph of 100, or deletes that many."""
    store = Store(tmp_path)
    store_graph(store, small_graph(100))
    triggers = Triggers(store, policy)
    triggers.restart("full", triggers.mark())
    store.put_entities(Stored(name, pack_origin((1, 0, 0)), b"", b"") for name in names(changes))
    store.put_entities(Stored(name, pack_origin((1, 0, 0))) for name in names(-changes, ""))
    return triggers, store.count_live()


@pytest.mark.parametrize(
    ("policy", "changes", "drifted", "may_retrain", "due"),
    [
        (Policy(0.1, 0.5, 0, 0, True), 5, 0, True, None),
        (Policy(0.1, 0.5, 0, 0, True), 10, 0, True, ("light", "growth")),
        (Policy(0.1, 0.5, 0, 0, True), 50, 0, True, ("full", "growth")),
        (Policy(0.1, 0.5, 0, 0, True), 50, 1, False, ("light", "growth")),
        (Policy(0.1, 0.5, 0, 0, True), 5, 1, True, ("full", "drift")),
        (Policy(0.1, 0.5, 0, 0, False), 5, 1, True, None),
        (Policy(0.1, 0.5), -45, 0, True, ("full", "size")),
        (Policy(0.1, 0.5), 100, 0, False, ("light", "size")),
        (Policy(0.1, 0.5), -100, 0, True, None),
        (Policy(), 100, 0, True, None),
        (Policy(0, 0, 1e-9, 0), 1, 0, True, ("light", "timer")),
        (Policy(0, 0, 1e-9, 1e-9), 1, 0, True, ("full", "timer")),
        (Policy(0, 0, 1e-9, 1e-9), 0, 0, True, None),
    ],
)
def test_what_makes_a_refresh_due(tmp_path, model_of_100, policy, changes, drifted, may_retrain, due):
    triggers, entities = triggers_after(tmp_path, policy, changes)
    trigger = triggers.due(model_of_100, entities, may_retrain, drifted, quiet_seconds=0)
    assert (trigger and trigger[:2]) == due


@pytest.mark.parametrize(("changes", "is_due"), [(60, False), (100, True)])
def test_right_after_a_refresh_only_a_real_change_of_size_starts_another(
    tmp_path, model_of_100, changes, is_due
):
    triggers, entities = triggers_after(tmp_path, Policy(0.1, 0.5), changes)
    triggers.rest("full", 60, has_failed=False)
    assert bool(triggers.due(model_of_100, entities, True, 0, 0)) == is_due


def test_a_model_is_not_refitted_to_a_small_part_of_what_it_learnt_from(tmp_path, stream_models):
    triggers, entities = triggers_after(tmp_path, Policy(0.1, 0.5), 100)
    assert triggers.due(stream_models[0], entities, False, 0, 0) is None


def test_a_fixed_number_of_communities_is_reached_once_there_are_enough_entities():
    recipe = Recipe(communities=5)
    first = Model.from_bytes(learn(trainer.Graph(rows(2)), Order("full", recipe)).model)
    assert (first.communities, first.made) == (2, Made("auto", False, 5, "trainer"))
    grown = learn(trainer.Graph(rows(200)), Order("light", recipe, first.to_bytes(), first.made))
    assert (Model.from_bytes(grown.model).communities, grown.same_homes) == (5, False)
    assert learn(trainer.Graph(rows(200)), Order("light", recipe, grown.model, first.made)).same_homes


def test_a_guide_may_name_entities_that_were_deleted_since(tmp_path):
    (tmp_path / "guide.csv").write_text("id,label\n0,a\n1,b\ndeleted,a\n")
    assert learn(small_graph(60, 2), Order("full", Recipe(guide=str(tmp_path / "guide.csv")), None)).model
