"""`run` and `wait`, from empty topics."""

import json
import signal

import psutil
import pytest

from tests.support.resolving import clusters, couples, send, table
from tests.support.system import System, wait_for


@pytest.fixture
def system(kafka, tmp_path):
    with System(kafka.address, tmp_path, partitions=0) as made:
        yield made


def roles_of(supervisor):
    return {child.cmdline()[4]: child for child in psutil.Process(supervisor.pid).children()}


def all_gone(processes):
    wait_for(
        lambda: not any(each.is_running() and each.status() != "zombie" for each in processes), "all to end"
    )


def test_run_answers_from_nothing_restarts_a_killed_role_and_stops_all_on_ctrl_c(system):
    assert "the topics do not exist" in system.run("wait", "--timeout", 0, check=False).stderr
    run = system.start("run", "--state", system.folder / "state", "--partitions", 2, "--ignore", "note")
    run.says("Every role has started")
    records = couples(40, alone=20)
    send(system, {name: fields | {"note": name[0]} for name, fields in records.items()})
    system.run("wait", "--timeout", 150)
    assert {each for each in clusters(table(system)) if len(each) > 1} == {
        frozenset([f"a/{number}", f"b/{number}"]) for number in range(40)
    }
    assert system.live_model().ignored == ("note",)

    roles_of(run)["match"].kill()
    run.says("`snapstream match` ended with status -9")
    send(system, {"c/0": records["a/0"]})
    system.run("delete", "a/1")
    system.run("wait", "--timeout", 150)
    rows = table(system)
    assert (rows["c/0"]["entity"], "a/1" in rows) == (rows["a/0"]["entity"], False)
    status = json.loads(system.run("status", "--json").stdout)
    assert [each["running"] for each in status["roles"]] == [1] * 5

    family = psutil.Process(run.pid).children(recursive=True)
    run.signal(signal.SIGINT)
    assert run.exit_status() == 0
    all_gone(family)
    assert "ERROR" not in run.log and "Traceback" not in run.log
    send(system, {"late": records["a/2"]})
    assert "no worker is running" in system.run("wait", "--timeout", 0, check=False).stderr
    assert "Resolver  NOT RUNNING" in system.run("status").stdout


def test_no_role_outlives_a_killed_supervisor(system):
    run = system.start("run", "--state", system.folder / "state", "--partitions", 1)
    run.says("Every role has started").says("worker: ")
    family = psutil.Process(run.pid).children(recursive=True)
    run.kill()
    all_gone(family)


def test_run_gives_up_on_a_role_that_cannot_start(system):
    (system.folder / "graph").mkdir()
    failed = system.run(
        "run", "--state", system.folder / "state", "--graph", system.folder / "graph", check=False
    )
    assert failed.returncode == 1
    assert "graph has no features" in failed.stderr
    assert "`snapstream trainer` keeps failing" in failed.stderr
