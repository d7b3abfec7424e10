"""Runs the commands that the README and the operating page show."""

import re

import numpy as np

from tests.support.needs import ROOT
from tests.support.samples import rows, save_graph, small_graph


def commands(page):
    blocks = re.findall(r"```sh\n(snapstream .*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [line.split()[1:] for block in blocks for line in block.splitlines()]


def test_the_readme_leads_to_matches_and_the_operating_page_to_a_rollback(system, monkeypatch):
    monkeypatch.chdir(system.folder)
    save_graph(small_graph(), system.folder / "my-graph")
    np.save("new-entities.npy", rows(3))
    for words in commands("README.md"):
        if words[-1] == "&":
            system.start(*words[:-1])
        else:
            output = system.run(*words).stdout
    assert '"id": "new-entities-2"' in output

    first = system.catalogue().live.version
    for words in commands("docs/operating.md"):
        if words[0] in ("trainer", "worker"):
            system.start(*words).says("Metrics are at")
        else:
            output = system.run(*words).stdout
    assert output == f"Model {first} is live, and pinned.\n"


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
