"""The offline ranker: what it finds, what it never offers, and what the trainer learns for it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from snapstream import Model
from snapstream.errors import InputError, ModelError
from snapstream.linking.linker import Linker
from snapstream.ragged import best_of_each
from trainer import Graph, train
from trainer.graph.edges import edge_matrix
from trainer.graph.generator import generate, skewed_relations
from trainer.linking.quality import ranks_by_method
from trainer.projector.gate import judge, set_aside
from trainer.training import refresh


def linker_of(model, graph):
    return Linker(model, graph.features, graph.relations, graph.ids)


def triples(linker, ids, found):
    return [
        (arrival, linker.relations[kind // 2], kind % 2, ids[row])
        for arrival, kind, row in zip(*(column.tolist() for column in found[:3]), strict=True)
    ]


@pytest.mark.parametrize(("relation", "lead"), [("knows", 1), ("buys", 2), ("uses", 0.95)])
def test_it_ranks_alike_partners_unlike_ones_and_hubs(learnt, relation, lead):
    chosen = learnt.trial.links.kinds == learnt.fit.linker.kind(relation)
    mrr = {method: np.mean(1 / ranks[chosen]) for method, ranks in ranks_by_method(learnt.trial).items()}
    assert mrr["ranker"] > max(0.3, lead * mrr["popularity"], lead * mrr["cosine"])


def test_the_reported_ranks_are_those_of_rank(learnt):
    linker, arrivals, links = learnt.trial
    reported = ranks_by_method(learnt.trial)["ranker"]
    rows, _ = learnt.fit.linker.rank(arrivals, "buys", top=100)
    chosen = np.flatnonzero((links.kinds == linker.kind("buys")) & (reported < 50))
    assert len(chosen) > 100
    for link in chosen:
        arrival = links.arrivals[link]
        true = links.partners[(links.arrivals == arrival) & (links.kinds == links.kinds[link])]
        others = [row for row in rows[arrival] if row == links.partners[link] or row not in true]
        assert others.index(links.partners[link]) + 1 == reported[link]


@pytest.mark.parametrize("top", [1, 100, 5000])
def test_rank_gives_distinct_rows_best_first(learnt, top):
    rows, scores = learnt.fit.linker.rank(learnt.trial.arrivals[:7], "buys", inverse=True, top=top)
    assert rows.shape == scores.shape == (7, min(top, len(learnt.graph)))
    assert all(len(set(each)) == len(each) for each in rows.tolist())
    assert (np.diff(scores) <= 0).all() and 0 <= scores.min() <= scores.max() <= 1


def test_scores_are_near_the_share_of_true_links_across_relations(learnt):
    linker, arrivals, links = learnt.trial
    found = linker.links(arrivals)
    true = set(zip(*(column.tolist() for column in links), strict=True))
    right = np.array([link in true for link in zip(*(column.tolist() for column in found[:3]), strict=True)])
    thirds = np.array_split(found.scores.argsort(), 3)
    shares = [right[part].mean() for part in thirds]
    assert shares == pytest.approx([found.scores[part].mean() for part in thirds], abs=0.2)
    assert shares[2] > 2 * shares[0]


def test_answers_depend_on_neither_the_batch_nor_the_order_of_the_graph(learnt):
    graph, arrivals = learnt.graph, learnt.trial.arrivals[:20]
    shuffled = graph.subgraph(np.random.default_rng(0).permutation(len(graph)))
    linker, other = learnt.fit.linker, linker_of(learnt.fit.model, shuffled)
    whole = triples(linker, graph.ids, linker.links(arrivals))
    assert triples(other, shuffled.ids, other.links(sparse.csr_array(arrivals))) == whole
    assert triples(linker, graph.ids, linker.links(arrivals[0])) == whole[:10]


@pytest.mark.parametrize("relations", [2, 12])
def test_a_known_entity_is_offered_neither_itself_nor_a_link_that_it_has(relations):
    graph, _ = generate(200, 4, skewed_relations(relations, 3000))
    linker = train(graph).linker
    found = linker.links(graph.features, own_rows=np.arange(200))
    assert np.bincount(found.arrivals).tolist() == [10] * 200
    assert not (found.arrivals == found.rows).any()
    matrices = [each for edges in graph.relations.values() for each in (edges.toarray(), edges.T.toarray())]
    assert not np.array(matrices)[found.kinds, found.arrivals, found.rows].any()
    assert set(linker.links(graph.features, kinds=[1, 2]).kinds) <= {1, 2}


def test_the_ranker_is_kept_in_the_model_file_and_a_model_without_one_still_ranks(learnt):
    model, (linker, arrivals, _) = learnt.fit.model, learnt.trial
    loaded = linker_of(Model.from_bytes(model.to_bytes()), learnt.graph)
    assert np.array_equal(loaded.rank(arrivals, "knows")[1], linker.rank(arrivals, "knows")[1])
    plain = linker_of(Model.from_bytes(replace(model, ranker=None).to_bytes()), learnt.graph)
    learnt_mrr, plain_mrr, popularity = (
        np.mean(1 / ranks_by_method(learnt.trial._replace(linker=each))[method])
        for each, method in ((linker, "ranker"), (plain, "ranker"), (plain, "popularity"))
    )
    assert learnt_mrr > plain_mrr > popularity
    with pytest.raises(ModelError, match="do not fit"):
        Model.from_bytes(
            replace(model, ranker=replace(model.ranker, blends=model.ranker.blends[1:])).to_bytes()
        )


def test_relations_that_came_after_training_are_ranked_and_learnt_by_a_refresh(learnt):
    graph, model = learnt.graph, learnt.fit.model
    grown = graph.with_edges({"also buys": graph.relations["buys"], **graph.relations})
    expected = learnt.fit.linker.rank(learnt.trial.arrivals, "buys", top=1)[0]
    refreshed = Model.from_bytes(refresh(grown, model).to_bytes())
    assert len(refreshed.ranker.blends) == 9
    for each in (model, refreshed):
        rows, _ = linker_of(each, grown).rank(learnt.trial.arrivals, "also buys", top=3)
        assert (rows == expected).any(axis=1).mean() > 0.9


def test_records_are_ranked():
    towns = ["Aberdeen", "Brighton", "Coventry", "Dundee", "Exeter", "Falkirk"]
    people = [
        {"name": f"person {row * 7919}", "address": f"{row} High St, {towns[row % 6]}"} for row in range(120)
    ]
    lives_in = edge_matrix(np.arange(6, 126), np.arange(120) % 6, 126)
    fit = train(Graph.from_records([{"town": town} for town in towns] + people, {"lives in": lives_in}))
    rows, _ = fit.linker.rank(
        [{"name": "Ada", "address": f"Mill Lane, {town}"} for town in towns], "lives in"
    )
    assert rows[:, 0].tolist() == list(range(6))


def test_a_graph_without_edges_learns_nothing_and_offers_nothing():
    features = np.random.default_rng(0).normal(size=(30, 4))
    fit = train(Graph(features, {"empty": np.zeros((30, 30)), "loops": np.eye(30)}))
    assert fit.model.ranker is None
    assert not len(fit.linker.links(features).rows)
    assert not fit.linker.rank(features, "empty", top=3)[1].any()


def test_mistakes_are_named(learnt):
    linker, arrivals, _ = learnt.trial
    with pytest.raises(InputError, match=r"no relation 'sells'.*buys, knows, uses"):
        linker.rank(arrivals, "sells")
    with pytest.raises(InputError, match="number of links"):
        linker.rank(arrivals, "buys", top=0)
    with pytest.raises(InputError, match="8 features"):
        linker.rank(arrivals[:, :3], "buys")
    assert linker.rank(arrivals[:0], "buys")[0].shape == (0, 100)


def test_the_gate_refuses_a_worse_ranker(learnt):
    model, aside = learnt.fit.model, set_aside(learnt.graph)
    backwards = replace(model, ranker=replace(model.ranker, blends=-model.ranker.blends))
    assert judge(backwards, model, *aside).reason == "ranker"
    assert judge(model, backwards, *aside) is None


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=60), st.integers(1, 4))
def test_best_of_each_is_a_stable_sort_cut_short(items, count):
    lists, values = np.array(items, int).reshape(-1, 2).T
    expected = [
        index
        for each in range(4)
        for index in sorted(np.flatnonzero(lists == each), key=lambda index: -values[index])[:count]
    ]
    assert best_of_each(lists, values, count).tolist() == expected
