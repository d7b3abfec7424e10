import os
import re
import subprocess
import sys

from snapstream.cli.main import build_command
from snapstream.cli.settings import bind_variables
from tests.support.needs import ROOT, SNAPSTREAM


def run(*arguments, **variables):
    return subprocess.run(
        [SNAPSTREAM, *arguments], env=os.environ | variables, capture_output=True, text=True
    )


def test_a_variable_stands_for_a_flag_and_the_flag_wins():
    assert "'a b'" in run("status", SNAPSTREAM_PREFIX="a b").stderr
    assert "'c d'" in run("status", "--prefix", "c d", SNAPSTREAM_PREFIX="a b").stderr
    assert "a share from 0 to 1" in run("worker", SNAPSTREAM_ER_BUDGET="5").stderr


def test_a_misspelt_variable_is_refused():
    refused = run("status", SNAPSTREAM_BROKERS="host:1")
    assert (refused.returncode, refused.stderr) == (
        1,
        "Error: SNAPSTREAM_BROKERS is not a setting; did you mean SNAPSTREAM_BROKER?\n",
    )


def test_help_loads_nothing_heavy():
    script = "import sys; from snapstream.cli.main import build_command; build_command(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "torch", "kafka", "aiokafka", "faust", "pyarrow"} & set(loaded)


def test_the_docs_name_only_settings_that_exist_and_the_settings_page_names_them_all():
    known = bind_variables(build_command())
    pages = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    assert set(re.findall(r"SNAPSTREAM_[A-Z_]+", "".join(pages.values()))) <= known
    page = pages["settings.md"]
    flags = {f"SNAPSTREAM_{flag.upper().replace('-', '_')}" for flag in re.findall(r"--([a-z][a-z-]+)", page)}
    assert flags - {"SNAPSTREAM_HELP"} | set(re.findall(r"SNAPSTREAM_[A-Z_]+", page)) == known
