import json
from pathlib import Path

import numpy as np
import pytest
import typer
from scipy import sparse
from typer.testing import CliRunner

from snapstream.cli.send import send
from snapstream.files.tables import CHUNK_ROWS
from tests.support.samples import rows


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv").write_text("id,size,age\n007,1,2\nNA,3,4\n")


def run(system, *arguments, stdin=None):
    """In this process, since starting one takes longer than sending."""
    app = typer.Typer()
    app.command()(send)
    where = ["--broker", system.connection.broker, "--prefix", system.connection.prefix]
    result = CliRunner().invoke(app, [*arguments, *where], stdin)
    return str(result.exception or result.stdout)


def entities(system):
    return {each.key.decode(): each.fields for each in system.read("entities")}


def edges(system):
    return sorted(tuple(each.fields.values()) for each in system.read("edges"))


def test_edges_are_sent_with_entities_or_alone(system, tmp_path):
    (tmp_path / "typed.csv").write_text(
        "\ufeffOur edges\r\nHead;Predicate;Tail\r\n007;cites;NA\r\n\r\nNA;likes;Zoë\r\n"
    )
    (tmp_path / "pairs.tsv").write_text("source\ttarget\n1e5\t007\n")
    assert "2 entities" in (printed := system.run("send", "new.csv", "--edges", "typed.csv").stdout)
    assert printed.endswith(f"and 2 edges to {system.topic('edges')}.\n")
    run(system, "--edges", "pairs.tsv")
    assert edges(system) == [
        ("007", "cites", "NA"),
        ("1e5", "link", "007"),
        ("NA", "likes", "Zoë"),
    ]
    assert system.count("entities") == 2


def test_nothing_is_sent_from_files_with_a_mistake_however_far_down(system, tmp_path):
    count = 10 * CHUNK_ROWS
    np.save("late-nan.npy", np.append(np.ones(count), np.nan)[:, None])
    (tmp_path / "repeat.csv").write_text(
        "id,size\n" + "".join(f"entity {row % count},1\n" for row in range(count + 1))
    )
    (tmp_path / "gap.csv").write_text("source,target\n" + "an entity,another one\n" * count + "a,\n")
    (tmp_path / "unknown.csv").write_text("paper,kind,author\na,by,b\n")
    (tmp_path / "long.jsonl").write_text('{"a": "b"}\n' * CHUNK_ROWS + json.dumps({"a": "b" * 70_000}))
    for arguments, cause in [
        (["late-nan.npy"], f"[{count}, 0] is NaN"),
        (["repeat.csv"], f"line {count + 2}: the id 'entity 0' is repeated"),
        (["new.csv", "--edges", "gap.csv"], f"line {count + 2}: the target is empty"),
        (["--edges", "unknown.csv"], "add source,relation,target"),
        (["long.jsonl"], f"id '{CHUNK_ROWS}': The attrs have 70"),
        ([], "give a FILE"),
    ]:
        assert cause in run(system, *arguments)
    assert (system.count("entities"), system.count("edges")) == (0, 0)


def test_a_source_s_records_and_the_ends_of_their_edges(system):
    Path("buy.csv").write_text("id,name\n5,Tent\nZoë,Stove\n", "utf-8")
    Path("links.csv").write_text("source,target\n5,Zoe\u0308\n5,9\n5,abt/3\n", "utf-8")
    Path("wrong.csv").write_text("source,target\n5,9\n")
    assert "2 records" in run(system, "buy.csv", "--source", "buy", "--distinct", "--edges", "links.csv")
    assert "1 deletes" in run(system, "--source", "buy", "--delete-edges", "wrong.csv")
    run(system, "buy.csv", "--id-prefix", "old-", "--distinct")
    sent = entities(system)
    assert sent.keys() == {"buy/5", "buy/Zoë", "old-5", "old-Zoë"}
    assert sent["buy/5"] == {"id": "buy/5", "attrs": {"name": "Tent"}, "source": "buy", "distinct": True}
    assert sent["old-5"]["source"] == "buy"
    targets = [("abt/3",), ("buy/9",), ("buy/9", True), ("buy/Zoë",)]
    assert edges(system) == [("buy/5", "link", *target) for target in targets]


def test_files_without_ids_never_overwrite_each_other(system):
    for folder in ("may", "june"):
        Path(folder).mkdir()
        Path(folder, "new.csv").write_text(f"name\n{folder}\n")
        for _ in range(2):
            run(system, f"{folder}/new.csv")
        run(system, f"{folder}/new.csv", "--source", "crm")
        run(system, "-", "--source", "stdin", stdin=json.dumps({"name": folder}))
    assert sorted(each["attrs"]["name"] for each in entities(system).values()) == ["june"] * 3 + ["may"] * 3
    assert "from id 'new/0'" in run(system, "may/new.csv", "--source", "new")
    assert "from id '0'" in run(system, "may/new.csv", "--id-prefix", "")
    assert "Standard input, line 2" in run(system, "-", stdin='{"a": 1}\n{')


def test_edges_may_call_rows_by_their_numbers_or_by_their_new_ids(system):
    np.save("two.npy", np.eye(2))
    Path("own.csv").write_text("source,target\n0,1\n1,known\n")
    Path("whole.csv").write_text("source,target\nb-0,1\n")
    run(system, "two.npy", "--id-prefix", "a-", "--edges", "own.csv")
    run(system, "two.npy", "--id-prefix", "b-", "--edges", "whole.csv")
    assert edges(system) == [("a-0", "link", "a-1"), ("a-1", "link", "known"), ("b-0", "link", "1")]


def test_arrivals_take_their_ids_and_attrs_from_beside_them(system):
    sparse.save_npz("arrivals.npz", sparse.csr_array(np.eye(2)))
    Path("arrival-ids.txt").write_text("a\nb\n")
    Path("arrival-attrs.csv").write_text("id,title\nb,Stove\na,Tent\n")
    run(system, "arrivals.npz", "--space", "trigrams")
    sent = entities(system)["a"]
    assert (sent["attrs"], sent["space"]) == ({"title": "Tent"}, "trigrams")


def test_json_lines_in_the_topic_s_own_form_and_rdf(system):
    lines = [{"id": 1, "attrs": {"id": "x"}, "source": "a", "distinct": True}, {"id": 2, "source": "web"}]
    run(system, "-", stdin="\n".join(map(json.dumps, lines)))
    run(system, "-", stdin=json.dumps({"id": "2020-01-02", "features": [1, 0.5], "attrs": {"a": 1}}))
    Path("graph.nt").write_text('<x:a> <p:name> "Ann" .\n<x:a> <p:knows> <http://x/b> .\n')
    run(system, "graph.nt", "--source", "kg")
    assert entities(system) == {
        "1": lines[0] | {"id": "1"},
        "2": {"id": "2", "attrs": {"source": "web"}},
        "2020-01-02": {"id": "2020-01-02", "features": np.float32([1, 0.5]).tobytes(), "attrs": {"a": 1}},
        "kg/x:a": {"id": "kg/x:a", "attrs": {"name": "Ann"}, "source": "kg"},
    }
    assert edges(system) == [("kg/x:a", "p:knows", "http://x/b")]


def test_a_table_of_numbers_is_records_where_the_model_or_the_user_says_so(system, record_model):
    assert "2 records" in run(system, "new.csv", "--records")
    system.publish(record_model)
    assert "2 records" in run(system, "new.csv")
    np.save("two.npy", np.eye(2))
    assert "the live model takes records" in run(system, "two.npy")
    assert "the live model takes records" in run(system, "-", stdin='{"id": 1, "features": [0.5, 1]}')


def test_a_column_of_text_is_an_attr_where_the_model_takes_vectors(system, live):
    values = sparse.csr_array(rows(1)).toarray()[0]
    header = ",".join(f"f{place}" for place in range(len(values)))
    Path("noted.csv").write_text(f"id,{header},Remarks\na,{','.join(map(str, values))},checked\n")
    assert "1 entities" in run(system, "noted.csv")
    assert entities(system)["a"]["attrs"] == {"Remarks": "checked"}
    Path("people.csv").write_text("id,name\n1,Ann\n")
    assert "since the live model takes those" in run(system, "people.csv")
