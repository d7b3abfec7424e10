"""Holds docs/wire.md to what the clients do and the worker writes."""

import json
import re
import sys

import msgpack

from snapstream.wire.limits import Cause
from tests.support.needs import ROOT

PAGE = (ROOT / "docs/wire.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def shape(value):
    if isinstance(value, dict):
        return {name: shape(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [shape(inner) for inner in value[:1]]
    return bytes if value == "<bytes>" else type(value)


def test_the_python_examples_run(system, live):
    system.start("worker").says("Routing with")
    system.workers(1)
    script = system.spawn(sys.executable, "-c", "\n".join(blocks("python")))
    assert script.exit_status(90) == 0, script.log
    assert "Q42 {'name': 'Douglas Adams'}" in script.log
    assert "score=1.0" in script.log
    assert re.search(r"Q1 \(\d+,\) knows", script.log)


def test_the_example_records_have_the_shape_of_real_ones(system, live):
    record, entity, edge, home, delete, lp, matches = blocks("json")
    system.send_raw("entities", [(b"Q7", entity.replace("Q42", "Q7")), (b"crm/7", record)])
    system.send_raw("edges", [(None, edge)])
    system.start("worker", "--er-budget", 0)
    system.drained()
    system.send_raw("entities", [(b"Q42", entity)])
    system.drained()
    system.run("match", "--idle-timeout", 0.5)
    system.send_raw("entities", [(b"Q42", None)])
    system.drained()
    system.run("trainer", "--state", system.folder / "state", "--once")

    assert shape(system.er("home")[0]) == shape(json.loads(home))
    assert shape(system.er("delete")[0]) == shape(json.loads(delete))
    assert shape(next(each.fields for each in system.read("lp") if each.key == b"Q7")) == shape(
        json.loads(lp)
    )
    [found] = [json.loads(each.value) for each in system.read("matches") if each.key == b"Q42"]
    assert shape(found) == shape(json.loads(matches))
    [null] = [each for each in system.read("er") if each.value is None]
    assert null.key == b"%d:Q42" % system.er("home")[0]["community"]
    assert msgpack.unpackb(null.headers["snapstream.origin"]) == system.er("delete")[0]["origin"]
    [letter] = system.read("dlq")
    assert b"These topics take vectors" in letter.headers["snapstream.detail"]
    assert all(f"`{name}`" in PAGE for name in [*letter.headers, *Cause])
