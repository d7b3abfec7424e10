"""Linkers and LpConsumer on a real broker, beside the offline ranker."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from snapstream import LpConsumer, Producer
from snapstream.errors import InputError
from snapstream.kafka.writer import Writer
from snapstream.linking.linker import named_links
from snapstream.linking.reading import read_links
from tests.support.samples import names
from tests.support.system import System, wait_for
from trainer import Graph, train
from trainer.graph.edges import edge_matrix
from trainer.linking.publishing import publish_edges


def as_tuples(links):
    return [(link.relation, link.inverse, link.id) for link in links]


def settle(system, group=None):
    system.drained()
    system.drained("lp", group or system.connection.linker_group)
    return read_links(system.cluster)


def send_graph(system, graph):
    """The entities as arrivals, and the edges as the trainer hands on a folder's."""
    system.send(list(graph.ids), None if graph.takes_records else graph.features, graph.attrs)
    relations = [(name, np.column_stack(edges.coords)) for name, edges in graph.relations.items()]
    with Writer(system.connection) as writer:
        publish_edges(system.cluster, writer, relations, graph.ids)


@pytest.fixture(scope="module")
def running(kafka, learnt, tmp_path_factory):
    """A worker, and two linkers that have answered the graph's own entities."""
    with System(kafka.address, tmp_path_factory.mktemp("linking")) as system:
        system.publish(learnt.fit.model)
        system.start("worker")
        send_graph(system, learnt.graph)
        system.drained()
        system.linkers = [system.start("link") for _ in range(2)]
        group = system.connection.linker_group
        wait_for(lambda: sum(bool(each.partitions) for each in system.cluster.members(group)) == 2, "linkers")
        settle(system)
        yield system


def test_the_stream_agrees_with_the_offline_ranker(running, learnt):
    linker, arrivals, _ = learnt.trial
    ids = names(len(arrivals), "new")
    running.send(ids, arrivals)
    streamed = settle(running)
    offline = named_links(linker, linker.links(arrivals), learnt.graph.ids, len(ids))
    shared = [
        set(as_tuples(streamed[name])) & set(as_tuples(links))
        for name, links in zip(ids, offline, strict=True)
    ]
    assert sum(map(len, shared)) >= 0.95 * 10 * len(ids)
    record = next(each for each in running.stream("links") if each.key == b"new0")
    fields = json.loads(record.value)
    assert fields.keys() == {"id", "origin", "links", "model"}
    assert fields["links"][0].keys() == {"relation", "inverse", "id", "score"}
    assert fields["origin"] == next(
        each.fields["origin"] for each in running.stream("lp") if each.key == b"new0"
    )
    for each in running.linkers:
        assert each.get("/healthz")[0] == each.get("/readyz")[0] == 200
    assert sum(each.metric("snapstream_records_out_total", topic="links") for each in running.linkers) >= len(
        ids
    )
    edges = sum(np.count_nonzero(each.row != each.col) for each in learnt.graph.relations.values())
    assert edges in [each.metric("snapstream_linker_edges") for each in running.linkers]


def test_it_follows_edges_deletes_and_updates(running, learnt):
    row = learnt.trial.arrivals[0]

    def links_of_a():
        running.send(["a"], row[None])
        return as_tuples(settle(running)["a"])

    def triple(link):
        relation, inverse, partner = link
        return (partner, relation, "a") if inverse else ("a", relation, partner)

    first, second, *_ = links_of_a()
    with Producer(running.connection) as producer:
        producer.send_edge(*triple(first))
        producer.delete(second[2])
    assert second[2] not in {link.id for links in settle(running).values() for link in links}
    after = links_of_a()
    assert len(after) == 10 and first not in after and not {"a", second[2]} & {link[2] for link in after}
    with Producer(running.connection) as producer:
        producer.delete_edge(*triple(first))
    assert first in links_of_a()

    with Producer(running.connection) as producer:
        producer.send("hub", -row)
        producer.send_edges((name, "likes", "hub") for name in learnt.graph.ids)
    settle(running)
    wait_for(lambda: ("likes", False, "hub") in links_of_a(), "the new hub")

    with Producer(running.connection) as producer:
        producer.delete("a")
    assert "a" not in settle(running)
    last = json.loads([each for each in running.stream("links") if each.key == b"a"][-1].value)
    assert last["deleted"] and last["links"] == []


def test_a_consumer_gets_links_and_members_for_any_relation(running, learnt):
    model, row = learnt.fit.model, learnt.trial.arrivals[1]
    running.send(["b"], row[None], [{"title": "B"}])
    running.send(["b2"], row[None], [{"title": "twin"}])
    streamed = settle(running)
    with LpConsumer("mine", running.connection, idle_timeout=30) as consumer:
        arrival = next(each for each in consumer if each.id == "b")
        assert len(set(as_tuples(consumer.links(arrival))) & set(as_tuples(streamed["b"]))) >= 8
        buyers = consumer.links(arrival, "buys", inverse=True, top=3)
        assert [(link.relation, link.inverse) for link in buyers] == [("buys", True)] * 3
        members = consumer.members(arrival, "knows", budget=0.3)
        with pytest.raises(InputError, match="no relation 'sells'"):
            consumer.links(arrival, "sells")
    routes = model.lp_routes(row, "knows", budget=0.3)[0]
    assert routes[model.assign(members.features)].all()
    expected = {
        name
        for name, home in zip(learnt.graph.ids, model.assign(learnt.graph.features), strict=True)
        if routes[home]
    }
    assert expected & streamed.keys() <= set(members.ids) <= streamed.keys() - {"b"}
    assert members.attrs[members.ids.index("b2")] == {"title": "twin"}


def test_links_are_exported(running, learnt, tmp_path):
    running.send(["=1+1"], learnt.trial.arrivals[2:3])
    streamed = settle(running)
    running.run("export", "links", "-o", tmp_path / "links.csv")
    with (tmp_path / "links.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(map(len, streamed.values()))
    own = [
        (row["relation"], row["inverse"] == "true", row["partner"]) for row in rows if row["id"] == "'=1+1"
    ]
    assert own == as_tuples(streamed["=1+1"])


def test_a_model_swap_is_followed(running, learnt):
    other = replace(learnt.fit.model, ranker=None)
    running.publish(other)
    running.send(["c"], learnt.trial.arrivals[3:4])
    assert len(settle(running)["c"]) == 10
    assert (
        json.loads(next(each.value for each in running.stream("links") if each.key == b"c"))["model"]
        == other.version
    )
    assert [each.stop() for each in running.linkers] == [0, 0]


def test_records_are_linked_once_there_are_edges_and_nothing_is_committed_unwritten(system):
    towns = ["Aberdeen", "Brighton", "Coventry", "Dundee"]
    records = [{"town": town} for town in towns] + [
        {"address": f"{row} High St, {towns[row % 4]}"} for row in range(80)
    ]
    edges = edge_matrix(np.arange(4, 84), np.arange(80) % 4, 84)
    graph = Graph.from_records(records, {"lives in": edges, "likes": edges}, ids=towns + names(80))
    system.publish(train(graph).model)
    system.start("worker")
    linker = system.start("link", "--relation", "lives in", "--relation", "typo", "--top", 2)
    system.send(["early"], None, [{"address": "Dundee"}])
    assert settle(system) == {}
    assert linker.metric("snapstream_records_in_total", topic="er") == 0

    send_graph(system, graph)
    settle(system)
    system.set_config("links", max_message_bytes=64)
    system.send(["ada"], None, [{"address": "Mill Lane, Coventry"}])
    assert linker.exit_status(60) == 1
    assert "no relation 'typo'" in linker.log
    assert system.lag("lp", system.connection.linker_group) == 1

    system.set_config("links", max_message_bytes=1048588)
    system.run("link", "--relation", "lives in", "--top", 2, "--idle-timeout", 1)
    found = as_tuples(read_links(system.cluster, ["ada"])["ada"])
    assert found[0] == ("lives in", False, "Coventry") and len(found) == 2


def test_a_folder_s_edges_are_published_once_and_replaced(system):
    ids, pairs = names(3), np.array([[0, 1], [1, 2]])
    with Writer(system.connection) as writer:
        for _ in range(2):
            publish_edges(system.cluster, writer, [("knows", pairs), ("buys", pairs)], ids)
        assert system.count("graph") == 2
        publish_edges(system.cluster, writer, [("knows", pairs)], ids)
    assert [(each.key, each.value) for each in system.read("graph")[2:]] == [(b"0:buys", None)]
