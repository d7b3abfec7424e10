"""Links from files, and their scores in `evaluate`."""

import csv

import numpy as np
import pytest
from typer.testing import CliRunner

from snapstream.errors import InputError
from snapstream.linking.linker import named_links
from tests.support.samples import save_graph
from trainer.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_vectors_get_the_ranker_s_links(learnt, tmp_path):
    linker, arrivals, _ = learnt.trial
    folder, model, new, out = (tmp_path / name for name in ("graph", "m.model", "new.npy", "out.csv"))
    save_graph(learnt.graph, folder)
    learnt.fit.model.save(model)
    np.save(new, arrivals[:5])
    assert "15 links of 5 entities" in run(
        "rank-links", folder, new, "-o", out, "--model", model, "--top", 3, "--relation", "buys"
    )
    expected = named_links(linker, linker.links(arrivals[:5], 3, [0, 1]), range(900), 5)
    assert [(row["id"], row["relation"], int(row["partner"])) for row in rows_of(out)][::3] == [
        (str(arrival), "buys", links[0].id) for arrival, links in enumerate(expected)
    ]
    with pytest.raises(InputError, match="no relation 'sells'"):
        run("rank-links", folder, new, "-o", out, "--relation", "sells")
    np.save(new, arrivals[:5, :3])
    with pytest.raises(InputError, match="3 features, but the graph has 8"):
        run("rank-links", folder, new, "-o", out)


def test_records_get_links_as_csv_and_rdf(tmp_path):
    towns = ["Aberdeen", "Brighton", "Coventry"]
    people = {f"p{row}": towns[row % 3] for row in range(60)}
    (tmp_path / "records.csv").write_text(
        "id,text\n"
        + "".join(f"{town},{town}\n" for town in towns)
        + "".join(f"{name},High St {town}\n" for name, town in people.items())
    )
    with pytest.raises(InputError, match="no edges"):
        run("rank-links", tmp_path, "-o", tmp_path / "out.csv")
    edges = "".join(f"{name},in,{town}\n" for name, town in list(people.items())[1:])
    (tmp_path / "edges.csv").write_text("source,relation,target\n" + edges)
    run("rank-links", tmp_path, "-o", tmp_path / "out.csv", "--min-score", 0.5)
    assert [(row["id"], row["partner"]) for row in rows_of(tmp_path / "out.csv") if row["id"] in people] == [
        ("p0", "Aberdeen")
    ]
    (tmp_path / "new.csv").write_text("id,text\nada,High St Coventry\n")
    run("rank-links", tmp_path, tmp_path / "new.csv", "-o", tmp_path / "out.nt")
    assert (
        tmp_path / "out.nt"
    ).read_text() == "<urn:snapstream:id:ada> <urn:snapstream:relation:in> <urn:snapstream:id:Coventry> .\n"


def test_evaluate_puts_the_ranker_beside_popularity_and_cosine(learnt, tmp_path):
    lines = run("evaluate", save_graph(learnt.graph, tmp_path / "shop"), "--seeds", 1).splitlines()
    cells = [[cell.strip() for cell in line.split("|")] for line in lines[-3:]]
    mrr = {row[2]: float(row[3].split()[0]) for row in cells}
    assert mrr["ranker"] > 1.5 * max(mrr["popularity"], mrr["cosine"])
