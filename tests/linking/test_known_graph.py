"""What the topics add up to, and the links to it, without a broker."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapstream.linking.known_edges import KnownEdges, edge_keys
from snapstream.linking.known_entities import KnownEntities
from snapstream.linking.live_linker import LiveLinker
from snapstream.wire.edges import Edge
from snapstream.wire.er import ErRecord, encode_delete, er_key, removal_headers
from snapstream.wire.graph import decode_block, encode_blocks
from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.links import EntityLinks, Link, decode_links, encode_links
from snapstream.wire.parsing import NO_ATTRS, pack
from snapstream.wire.records import Fetched
from tests.support.samples import FakeRecord

ROW = np.ones(8, np.float32)


def member(name, community, row=ROW, origin=(0, 0, 0)):
    message = ErRecord(name, "member", community, 1.0, "m", NO_ATTRS, origin, features=row.tobytes())
    return FakeRecord(er_key(community, name), pack(message))


def removal(name, community, origin=(0, 0, 0)):
    return FakeRecord(er_key(community, name), None, headers=removal_headers(origin))


def delete(name, origin):
    return FakeRecord(er_key(None, name), encode_delete(name, "m", origin))


def send_edges(edges, *sent):
    edges.read_edges([Fetched("edges", 0, [FakeRecord(None, pack(Edge(*each))) for each in sent])])


def blocks(relation, pairs, ids):
    return [
        FakeRecord(f"{number}:{relation}".encode(), value)
        for number, value in enumerate(encode_blocks(relation, pairs, ids))
    ]


@pytest.fixture
def entities(learnt):
    known = KnownEntities(keeps_attrs=False)
    known.use(learnt.fit.model)
    return known


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_partitions_of_er_can_be_read_in_any_order(entities, order):
    partitions = [
        [
            member("moved", 0),
            removal("moved", 0),
            member("gone", 0),
            member("back", 0),
            delete("back", (1, 0, 0)),
            member("left", 0),
            removal("left", 0),
        ],
        [
            member("moved", 1, 2 * ROW),
            delete("gone", (1, 0, 0)),
            member("back", 1, 3 * ROW, (2, 0, 0)),
            FakeRecord(b"1:x", b"junk"),
        ],
    ]
    for number in order:
        entities.read(number, partitions[number])
    numbers = entities.numbers_of(["moved", "back", "gone", "left"])
    assert entities.are_live(numbers).tolist() == [True, True, False, False]
    assert entities.features(numbers[:2])[0][:, 0].tolist() == [2, 3]


_edge = st.tuples(st.sampled_from("abc"), st.sampled_from("rs"), st.sampled_from("abc"))


@given(st.sets(_edge), st.lists(st.tuples(_edge, st.booleans(), st.booleans())), st.booleans())
def test_the_last_word_on_an_edge_holds(folder, changes, folder_first):
    entities = KnownEntities(keeps_attrs=False)
    edges, expected = KnownEdges(entities), set(folder)
    entities.numbers_of("abc")
    pairs = {name: [("abc".index(a), "abc".index(b)) for a, r, b in folder if r == name] for name in "rs"}
    records = [each for name in "rs" for each in blocks(name, np.array(pairs[name]), "abc")]
    edges.read_blocks(records if folder_first else [])
    for edge, deleted, then_build in changes:
        send_edges(edges, (*edge, deleted))
        (expected.discard if deleted else expected.add)(edge)
        key = edge_keys(edges.relations[edge[1]], *entities.numbers_of(edge[::2])[:, None])
        assert edges.contain(key).tolist() == [not deleted]
        if then_build:
            edges.matrices(np.arange(3), 3)
    edges.read_blocks([] if folder_first else records)
    matrices = edges.matrices(np.arange(3), 3).items()
    found = [("abc"[a], name, "abc"[b]) for name, each in matrices for a, b in zip(*each.coords, strict=True)]
    assert sorted(found) == sorted(expected)


def test_an_index_that_trails_offers_no_deleted_entity_and_no_known_edge(entities, learnt):
    graph, edges = learnt.graph, KnownEdges(entities)
    entities.read(0, [member(name, 0, row) for name, row in zip(graph.ids, graph.features, strict=True)])
    for name, each in graph.relations.items():
        edges.read_blocks(blocks(name, np.column_stack(each.coords), graph.ids))
    linker = LiveLinker(entities, edges)
    linker.links(entities.numbers_of([graph.ids[0]]), 10)
    linker._build = linker._build._replace(seconds=1e9)  # As if the graph were huge.

    entities.read(0, [member("a", 0, learnt.trial.arrivals[0])])
    [[first, second, *rest]] = linker.links(entities.numbers_of(["a"]), 10)
    send_edges(edges, (first.id, first.relation, "a") if first.inverse else ("a", first.relation, first.id))
    entities.read(0, [delete(second.id, (1, 0, 0))])
    [after] = linker.links(entities.numbers_of(["a"]), 10)
    kept = [link for link in rest if link.id != second.id]
    assert after[: len(kept)] == kept and len(after) == 10 and linker.builds == 1


def test_long_names_stay_within_a_record():
    ids = [f"{number:01000}" for number in range(3000)]
    pairs = np.column_stack([np.arange(3000), np.arange(3000)[::-1]])
    values = list(encode_blocks("r", pairs, ids))
    assert max(map(len, values)) <= MAX_VALUE_BYTES
    found = [
        [int(block.ids[end]) for end in pair] for block in map(decode_block, values) for pair in block.pairs
    ]
    assert found == pairs.tolist()
    value = encode_links(EntityLinks("a", (1, 2, 3), [Link("\1" * 1024, False, "\1" * 1024, 0.5)] * 100))
    assert len(value) <= MAX_VALUE_BYTES and len(decode_links(value).links) > 50


@given(st.binary(max_size=40))
def test_foreign_values_are_passed_over(value):
    assert decode_block(value) is None and decode_links(value) is None
