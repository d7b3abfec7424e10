import csv
import io

import numpy as np
import pyarrow as pa
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import trainer
from snapstream.cli import assign as command
from snapstream.files.csv_output import csv_lines, write_csv
from snapstream.files.tables import CHUNK_ROWS
from snapstream.model import Model
from tests.support.samples import people
from trainer.graph.generator import generate


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    graph, _ = generate(90, 3, {}, features=3)
    path = tmp_path_factory.mktemp("model") / "model"
    trainer.train(trainer.Graph(graph.features, columns="abc"), 3).model.save(path)
    return path


def assign(*arguments):
    app = typer.Typer()
    app.command()(command.assign)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_output_is_what_the_model_assigns(model_path, tmp_path):
    features = np.random.default_rng(0).normal(size=(CHUNK_ROWS + 3, 3)).astype(np.float32)
    np.save(tmp_path / "rows.npy", features)
    assert assign(model_path, tmp_path / "rows.npy", "-o", tmp_path / "out.csv").exit_code == 0
    assert (tmp_path / "out.csv").read_text().startswith("id,community,confidence\n0,")
    ids, communities, confidence = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).T
    assert np.array_equal(ids, np.arange(len(features)))
    assert np.array_equal(communities, Model.load(model_path).assign(features))
    assert ((confidence > 0) & (confidence <= 1)).all()


def test_columns_are_put_in_training_order(model_path, tmp_path):
    (tmp_path / "same.csv").write_text("id,a,b,c\n007,3,0,-2\n=1+1,-2,1,3\n")
    (tmp_path / "turned.csv").write_text("c,b,a,id,Remarks\n-2,0,3,007,\n3,1,-2,=1+1,ask\n")
    printed = assign(model_path, tmp_path / "same.csv").stdout
    assert [line.split(",")[0] for line in printed.splitlines()] == ["id", "007", "'=1+1"]
    assert assign(model_path, tmp_path / "turned.csv").stdout == printed


def test_a_late_error_leaves_the_old_output(model_path, tmp_path):
    features = np.ones((CHUNK_ROWS + 1, 3))
    features[-1] = np.nan
    np.save(tmp_path / "rows.npy", features)
    (tmp_path / "out.csv").write_text("old")
    assert "NaN" in str(assign(model_path, tmp_path / "rows.npy", "-o", tmp_path / "out.csv").exception)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "rows.npy"]


def test_mistakes_are_named(model_path, tmp_path):
    rows = tmp_path / "rows.npy"
    np.save(rows, np.ones((2, 4)))
    assert "has 4 features, but the model was trained on 3" in str(assign(model_path, rows).exception)
    assert "is an input" in str(assign(model_path, rows, "-o", rows).exception)
    assert "cannot be written" in str(assign(model_path, rows, "-o", tmp_path / "no" / "out.csv").exception)


@given(st.lists(st.text(st.sampled_from("=+-@'\",; \t\r\na1é"), min_size=1), min_size=1))
def test_no_id_is_written_as_a_formula_and_each_can_be_recovered(ids):
    text = csv_lines(pa.array(ids), pa.array(range(len(ids)))).to_pybytes().decode()
    cells = [row[0] for row in csv.reader(io.StringIO(text, newline=""))]
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert [cell.removeprefix("'") for cell in cells] == ids


def test_records_are_assigned_where_the_model_takes_them(record_model, tmp_path):
    record_model.save(tmp_path / "model")
    records = people(30)
    rows = [[row, *record.values()] for row, record in enumerate(records)]
    write_csv(tmp_path / "people.csv", ["id", *records[0]], rows)
    printed = assign(tmp_path / "model", tmp_path / "people.csv").stdout
    homes = [int(line.split(",")[1]) for line in printed.splitlines()[1:]]
    assert homes == record_model.assign(records).tolist()
