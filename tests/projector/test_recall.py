import numpy as np
import pytest

from benchmarks.routes import paired_records, pairs_met
from trainer import Graph, train
from trainer.evaluation import routes
from trainer.evaluation.holdout import hold_out
from trainer.graph.folder import load_arrivals, load_matches
from trainer.graph.generator import Relation, generate
from trainer.graph.graph import edge_matrix
from trainer.link_routes.held_links import HeldLinks, held_links
from trainer.teachers import FixedEmbeddings


def test_held_links_are_the_edges_that_cross_in_either_direction():
    graph = Graph(np.eye(4), {"a": edge_matrix([0, 1, 0, 1], [1, 2, 2, 3], 4), "b": edge_matrix([3], [0], 4)})
    links = held_links(graph, known=np.array([0, 2]), held=np.array([1, 3]))
    assert np.column_stack(links).tolist() == [[0, 0, 1], [0, 1, 0], [1, 2, 0]]


def test_the_most_linked_entities_are_counted_for_each_direction():
    star = Graph(np.eye(10), {"likes": edge_matrix(np.arange(1, 10), np.zeros(9, int), 10)})
    links = HeldLinks(
        arrivals=np.zeros(4, int), kinds=np.array([0, 0, 0, 1]), partners=np.array([0, 0, 5, 0])
    )
    assert routes.most_linked_recall(star, links, 0.1) == 0.5


def test_recall_is_read_between_the_points():
    curve = [routes.Point(0, 0.02, 0.6), routes.Point(0.1, 0.1, 1.0)]
    assert [routes.recall_at(curve, share) for share in (0.01, 0.06, 0.5)] == pytest.approx([0.3, 0.8, 1])


def test_the_targets_keep_most_of_what_link_routes_find():
    relations = {f"r{index}": Relation(4000 // (1 + index) ** 2, 0.0) for index in range(6)}
    whole, planted = generate(1000, 25, relations, separation=8)
    graph, known, held = hold_out(whole, 0)
    model = train(graph, 25, teacher=FixedEmbeddings(np.eye(25)[planted[known]])).model
    trial = model, graph.features, whole.features[held], held_links(whole, known, held)
    home, routed, everywhere = routes.link_curve(*trial, (0, 0.1, 1))
    assert home.recall < 0.05 and routed.recall > 0.75 and everywhere[1:] == pytest.approx((1, 1))
    assert 0.9 * routed.recall < routes.target_recall(*trial, 0.1) < routed.recall


def test_real_duplicates_are_missed_half_as_often_as_by_faiss(shared_data):
    folder = shared_data / "duplicates" / "amazon-google-minilm"
    graph, arrivals = Graph.load(folder), load_arrivals(folder)
    trial = graph.features, arrivals.features, load_matches(folder, graph, arrivals)
    (ours,) = routes.duplicate_curve(train(graph, 64).model, *trial, [0.05])
    assert ours.share == pytest.approx(0.05, rel=0.1) and ours.recall > 0.87
    if baseline := routes.faiss_curve(*trial, 64):
        assert 1 - ours.recall < (1 - routes.recall_at(baseline, ours.share)) / 2 < 0.2


def test_real_records_meet_also_where_their_source_comes_late(shared_data):
    graph, pairs = paired_records(shared_data / "records" / "abt-buy")
    first = train(graph.subgraph(np.array(graph.sources) == "abt")).model
    for model in (train(graph).model, train(graph, previous=first).model):
        met = pairs_met(model, graph, pairs)
        assert met.recall > 0.96 and met.share < 0.055
