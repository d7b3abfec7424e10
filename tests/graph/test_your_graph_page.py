import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.needs import ROOT, SNAPSTREAM


def test_the_pages_snippets_and_commands_run_in_order(tmp_path):
    page = (ROOT / "docs" / "your-graph.md").read_text(encoding="utf-8")
    runners = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}
    environment = os.environ | {"PATH": f"{Path(SNAPSTREAM).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        run = subprocess.run(
            [*runners[language], code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        printed += run.stdout
    assert "snapkg: Do not trust it" in printed
    assert "\n'=B2," in printed
    assert (tmp_path / "communities.csv").read_text().startswith("id,community,confidence\n000,")
    assert (tmp_path / "shop.png").stat().st_size
