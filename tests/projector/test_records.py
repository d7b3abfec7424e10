import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from snapstream import Model
from snapstream.errors import InputError
from trainer import Graph, train
from trainer.cli import app
from trainer.graph.edges import edge_matrix
from trainer.projector.drift import DRIFT_THRESHOLD, drift
from trainer.projector.gate import judge, set_aside
from trainer.training import refresh

RNG = np.random.default_rng(0)
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def words(count):
    return " ".join("".join(RNG.choice(SYLLABLES, 3)) for _ in range(count))


NAMES = [words(2) for _ in range(400)]
CRM = [{"name": name, "kind": "ab"[row % 2], "uid": row} for row, name in enumerate(NAMES)]
SHOP = [{"Title": name[:-1].upper(), "blurb": words(20)} for name in NAMES]
GRAPH = Graph.from_records(
    CRM + SHOP,
    {"knows": edge_matrix(np.arange(399), np.arange(1, 400), 800)},
    sources=["crm"] * 400 + ["shop"] * 400,
    distinct=np.arange(800) < 400,
    ignore=["UID"],
)


@pytest.fixture(scope="module")
def first():
    return train(GRAPH.subgraph(range(400))).model


@pytest.fixture(scope="module")
def model(first):
    return Model.from_bytes(train(GRAPH, previous=first).model.to_bytes())


def test_copies_from_two_sources_meet_whatever_their_fields_are_called(first, model):
    assert (first.sources, model.sources, model.ignored) == (("crm",), ("crm", "shop"), ("uid",))
    weights = model.featuriser.weights
    assert min(weights["name"], weights["title"]) > 5 * max(weights["kind"], weights["blurb"])
    assert model.er_routes(SHOP)[np.arange(400), model.assign(CRM)].mean() > 0.96
    assert judge(model, first, *set_aside(GRAPH)) is None


def test_records_and_their_features_are_placed_alike(model):
    rows = model.featurise(CRM)
    assert model.takes_records and rows.shape == (400, model.width)
    assert all(map(np.array_equal, model.place(CRM), model.place(rows)))
    assert np.array_equal(model.lp_routes(CRM, "knows"), model.lp_routes(rows, "knows"))
    assert model.assign(CRM[7]).tolist() == [model.assign(CRM)[7]] and model.embed([]).shape[0] == 0
    assert (model.featurise(CRM * 3)[800:] != rows).nnz == 0


def test_unseen_fields_count_and_ignored_ones_do_not(model):
    rows = model.featurise([{"other": "text"}, {"uid": 5}, {"name": " - "}, {}])
    assert np.diff(rows.indptr).tolist() == [4, 0, 0, 0]


def test_records_of_another_script_are_drift(model):
    assert drift(model, (CRM + SHOP)[::4]) < DRIFT_THRESHOLD < drift(model, [{"name": "東京都"}] * 100)


def test_a_light_refresh_moves_no_record(model):
    refreshed = refresh(GRAPH.subgraph(range(700)), model)
    assert np.array_equal(refreshed.assign(SHOP), model.assign(SHOP)) and refreshed.sizes.sum() == 700


def test_parts_of_a_graph_keep_what_is_known_of_each_record():
    for part in (GRAPH.subgraph([799, 0]), set_aside(GRAPH)[0].with_relations([]).subgraph([799, 0])):
        assert (part.takes_records, part.ignored, part.attrs) == (True, ("uid",), [SHOP[-1], CRM[0]])
        assert (part.sources, part.distinct.tolist()) == (["shop", "crm"], [False, True])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("records", [CRM[:1], [CRM[0], {}], [CRM[0]] * 3, CRM[:12]], ids=len)
def test_among_a_few_records_all_are_compared(records):
    model = Model.from_bytes(train(Graph.from_records(records)).model.to_bytes())
    assert model.er_routes(SHOP).all()


def test_records_and_vectors_are_not_mixed(model):
    vectors = train(Graph([[1.0, 2.0]]), space="minilm").model
    assert Model.from_bytes(refresh(Graph(np.eye(2)), vectors).to_bytes()).space == "minilm"
    for mistake, words in [
        (lambda: vectors.assign(CRM), "takes vectors"),
        (lambda: train(GRAPH, previous=vectors), "takes vectors"),
        (lambda: refresh(Graph(np.eye(2)), model), "takes records"),
        (lambda: train(Graph(np.eye(2)), previous=vectors, space="other"), "minilm"),
        (lambda: train(Graph.from_records([{"a": "?"}, {}])), "anything to compare"),
        (lambda: Graph.from_records(CRM, sources=["crm"]), "1 sources for 400"),
    ]:
        with pytest.raises(InputError, match=words):
            mistake()


def test_a_folder_of_records_is_trained_on_and_evaluated(tmp_path):
    def save(name, rows):
        with open(tmp_path / name, "w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    save("records.csv", [{"Source": "crm", "distinct": "TRUE", **record} for record in CRM[:60]])
    save("arrivals.csv", [{"name": name.upper()} for name in NAMES[:60]])
    save("matches.csv", [{"arrival_row": row, "known_row": row} for row in range(60)])
    graph = Graph.load(tmp_path)
    assert (
        graph.distinct.all()
        and graph.sources == ["crm"] * 60
        and len(Graph.load(tmp_path / "arrivals.csv")) == 60
    )

    assert "name" in run("train", tmp_path, "-o", tmp_path / "model", "--ignore", "uid")
    assert list(Model.load(tmp_path / "model").featuriser.weights) == ["kind", "name"]
    (report,) = json.loads(run("evaluate", tmp_path, "--ignore", "uid", "--seeds", 1, "--json"))
    assert report["routes"]["duplicates"]["recall"] > 95
    with pytest.raises(InputError, match="no field 'uuid'"):
        Graph.load(tmp_path, ignore=["uuid"])


def test_entity_lines_keep_any_field_and_serve_vectors_too(tmp_path):
    lines = [{"id": "a", "attrs": {"source": "x"}, "source": "crm"}, {"id": "b", "distinct": True}]
    (tmp_path / "entities.jsonl").write_text("\n".join(map(json.dumps, lines)))
    records = Graph.load(tmp_path)
    np.save(tmp_path / "features.npy", np.eye(2))
    vectors = Graph.load(tmp_path)
    assert records.takes_records and not vectors.takes_records
    for graph in (records, vectors):
        assert (list(graph.ids), graph.attrs) == (["a", "b"], [{"source": "x"}, {}])
        assert (graph.sources, graph.distinct.tolist()) == (["crm", ""], [False, True])


def test_a_folder_with_a_truth_table_is_scored_by_its_resolved_pairs(tmp_path):
    truth = ["source,id,cluster"]
    for source in ("crm", "shop"):
        (tmp_path / f"{source}.csv").write_text("\n".join(["name", *NAMES[:40]]))
        truth += [f"{source},{row},{row}" for row in range(40)]
    (tmp_path / "truth.csv").write_text("\n".join(truth))
    (report,) = json.loads(CliRunner().invoke(app, ["evaluate", str(tmp_path), "--json"]).stdout)
    assert report["distinct"] and report["entities"] == report["true_entities"] == 40
