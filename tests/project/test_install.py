"""The wheel, outside the checkout: the whole product, and the worker image's smaller install."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tomllib
from contextlib import chdir

import psutil
import pytest

from tests.support.needs import ROOT
from tests.support.resolving import ask
from tests.support.samples import rows
from tests.support.system import Process, wait_for


def pip(python, *arguments, cwd=None):
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "--quiet", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": ""},
        check=True,
    )


@pytest.fixture
def environment(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return tmp_path / "venv"


def test_the_demo_runs_from_the_wheel_as_the_readme_shows_and_leaves_no_process(tmp_path, environment):
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    pip(environment / "bin/python", "install", "--no-deps", *tmp_path.glob("*.whl"))
    # The dependencies are borrowed, to spare a download of torch. The checkout is not on this path.
    [site] = environment.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with chdir(tmp_path):
        demo = Process([environment / "bin/snapstream", "demo", "--serve"], clean, tmp_path / "demo.log")
    try:
        output = demo.says("Ctrl-C ends it", timeout=220).log
        page = re.search(r"The page is at (\S+)/", output)[1]
        assert ask(page, "/api/overview")[1]["counts"]["records"] == 4910
        wait_for(lambda: ask(page, "/api/entity?id=acm/1")[1]["links"], "predicted links on the page")
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.signal(signal.SIGINT)
        assert demo.exit_status(60) == 130
    finally:
        demo.kill()
    assert float(re.search(r"F1 ([\d.]+)", output)[1]) >= 98.4
    shown = re.search(r"```\n(In .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    for line in shown.splitlines():
        assert not line[:1].isupper() or without_figures(line) in without_figures(output)
    assert "Traceback" not in demo.log
    wait_for(lambda: not any(map(is_running, children)), "every process to end")


def without_figures(text):
    return re.sub(r"[\d.,]*\d", "0", text)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_worker_image_s_commands_give_a_worker_without_torch(system, live, tmp_path, environment):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    stages = {stage.split()[2]: stage for stage in dockerfile.split("\nFROM ")[1:]}
    context = tmp_path / "context"
    context.mkdir()
    for verb, *words in map(str.split, filter(None, (stages["base"] + stages["worker"]).splitlines())):
        if verb == "COPY":
            for source in words[:-1]:
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(
                    ROOT / source, context / source
                )
        elif verb == "RUN" and words[0] == "pip":
            pip(environment / "bin/python", *(word.strip('"') for word in words[1:]), cwd=context)
    assert not list(environment.glob("lib/*/site-packages/torch"))
    assert 'CMD ["worker"]' in stages["worker"]
    system.spawn(environment / "bin/snapstream", "worker")
    system.send(["a"], rows(1))
    wait_for(lambda: system.count("lp"), "the arrival")
    refused = system.spawn(environment / "bin/snapstream", "inspect", ".")
    assert refused.exit_status() == 1
    assert "worker's dependencies" in refused.log


def test_the_client_wheel_sends_and_consumes_in_a_new_environment(system, live, tmp_path, environment):
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT / "client")
    [wheel] = tmp_path.glob("snapstream_client-*.whl")
    pip(environment / "bin/python", "install", "--no-compile", wheel)
    [site] = environment.glob("lib/*/site-packages")
    assert not {"torch", "faust", "aiokafka", "pyarrow", "matplotlib"} & {
        each.name for each in site.iterdir()
    }
    assert not list((site / "snapstream").rglob("*.pyc"))
    script = """
import snapstream
with snapstream.Producer() as producer:
    producer.send_many(["a", "b"], [[1] * 16] * 2)
with snapstream.ErConsumer("er") as er, snapstream.LpConsumer("lp") as lp:
    print(next(best[0].score for each in er if (best := each.best())), next(iter(lp)).id in "ab")
"""
    system.start("worker")
    user = system.spawn(environment / "bin/python", "-I", "-c", script)
    assert (user.exit_status(120), user.log) == (0, "1.0 True\n")


def test_the_client_package_has_the_project_s_version_and_lower_bounds():
    whole, client = (
        tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (ROOT, ROOT / "client")
    )
    assert client["version"] == whole["version"]
    assert set(client["dependencies"]) < {each.partition(",<")[0] for each in whole["dependencies"]}


def test_the_worker_group_repeats_the_project_s_own_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["dependency-groups"]["worker"]) < set(project["project"]["dependencies"])
