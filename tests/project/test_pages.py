"""Runs the commands and the Python that the pages show, in their order."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.needs import ROOT
from tests.support.resolving import misspelt, settled
from tests.support.samples import people, rows, save_graph, small_graph
from tests.support.system import System


def follow(system, page):
    """A command that ends in & is left running, and so is a role. Returns what the others printed."""
    printed = []
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "python":
            exec(block, {})
        for command, *words in map(str.split, block.splitlines() if language == "sh" else ()):
            if command != "snapstream":
                continue
            if words[-1] == "&":
                system.callback(system.start(*words[:-1]).says("Every role has started", timeout=120).stop)
            elif words[0] in ("trainer", "worker", "match", "resolver", "link"):
                system.start(*words).says("Metrics are at")
            else:
                printed.append(system.run(*words).stdout)
    return printed


def table(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def user(kafka, tmp_path, monkeypatch):
    """In a folder with the files that the pages name, on topics that do not exist yet."""
    monkeypatch.chdir(tmp_path)
    for name, records in {"crm": people(60), "shop": list(map(misspelt, people(60)[:40]))}.items():
        lines = [f"{number},{','.join(each.values())}\n" for number, each in enumerate(records)]
        Path(f"{name}.csv").write_text("".join(["id,name,street,town\n", *lines]))
    graph = small_graph(200)
    save_graph(graph.with_edges({"cites": graph.relations["knows"]}), tmp_path / "my-graph")
    np.save("new-entities.npy", rows(3))
    with System(kafka.address, tmp_path, partitions=0) as system:
        for name, value in system.connection.as_variables().items():
            monkeypatch.setenv(name, value)
        yield system


@pytest.mark.parametrize("page", ["README.md", "docs/resolving.md"])
def test_files_are_resolved(user, page, capsys):
    follow(user, page)
    assert len({row["entity"] for row in table("entities.csv")}) == 60
    assert len(table("review.csv")) == 20
    assert page == "README.md" or "[['crm/1', 'shop/7']]" in capsys.readouterr().out


def test_a_stream_is_resolved(user):
    *_, shown, explained, _ = follow(user, "docs/stream.md")
    assert len({row["entity"] for row in table("entities.csv")}) == 60
    assert "has 2 records" in shown and "are one entity" in explained
    now = settled(user)
    assert "shop/1" not in now
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/stream.md").read_text(), re.DOTALL)[1]
    assert json.loads(example).keys() == now["crm/2"].keys()


def test_links_are_predicted(user, capsys):
    follow(user, "docs/links.md")
    assert len(table("links.csv")) == 30
    assert capsys.readouterr().out.count("Link(relation='cites'") == 9


def test_the_roles_run_apart(user):
    status = follow(user, "docs/operating.md")[-1]
    assert all(role in status.lower() for role in ("worker", "trainer", "matcher", "resolver", "linker"))


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, path)
