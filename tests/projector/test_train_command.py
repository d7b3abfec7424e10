import numpy as np
import pytest
from scipy import sparse
from typer.testing import CliRunner

from snapstream import Model
from snapstream.errors import InputError
from trainer.cli import app
from trainer.evaluation.scores import accuracy
from trainer.graph.generator import Relation, generate

GRAPH, PLANTED = generate(200, 3, {"buys": Relation(900, 0.9)}, separation=7)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph" / "relations").mkdir(parents=True)
    np.save("graph/features.npy", GRAPH.features)
    sparse.save_npz("graph/relations/buys.npz", GRAPH.relations["buys"])
    np.save("own.npy", np.eye(3)[PLANTED])
    np.save("short.npy", np.eye(3))
    (tmp_path / "guide.csv").write_text(
        "id,label\n" + "".join(f"{row},{PLANTED[row]}\n" for row in range(30))
    )


def run(options):
    return CliRunner().invoke(app, f"train graph -o model {options}", catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "options",
    [
        "--communities 3",
        "--communities 3 --teacher snapkg",
        "--guide guide.csv",
        "--communities 3 --teacher-embeddings own.npy",
    ],
)
def test_every_teacher_feeds_the_same_projector(options):
    printed = run(options)
    model = Model.load("model")
    assert model.version in printed and model.relations == ("buys",)
    assert accuracy(PLANTED, model.assign(GRAPH.features)) > 0.9


def test_the_report_says_what_was_learnt_and_what_it_costs():
    printed = run("")
    for words in (
        "Communities: 14 for 200",
        "Fidelity",
        "bytes an arrival",
        "noisy copies",
        "verdict",
        "| buys",
    ):
        assert words in printed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--communities 201", "1 to 200"),
        ("--teacher-embeddings short.npy", "3 rows"),
        ("--teacher-embeddings missing.npy", "missing"),
        ("--teacher-embeddings own.npy --teacher snapkg", "teacher's place"),
        ("-o nowhere/model", "folder that exists"),
    ],
)
def test_a_mistake_is_named_and_no_model_is_written(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        run(options)
    assert not (tmp_path / "model").exists()
