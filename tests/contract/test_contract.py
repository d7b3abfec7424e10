"""What a program in another language relies on: the AsyncAPI file, and plain JSON with a stock client."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from snapstream.brokers.apache import _jars
from snapstream.wire.asyncapi import as_yaml
from tests.support.needs import ROOT, need
from tests.support.samples import people
from tests.support.system import wait_for

CONTRACT = ROOT / "docs/asyncapi.yaml"


def check(topic, value):
    document = yaml.safe_load(CONTRACT.read_bytes())
    payloads = [each["payload"] for each in document["channels"][topic]["messages"].values()]
    jsonschema.Draft7Validator({"oneOf": payloads, "components": document["components"]}).validate(value)


def test_the_asyncapi_file_is_current():
    assert CONTRACT.read_bytes() == as_yaml(), "run: python -m snapstream.wire.asyncapi > docs/asyncapi.yaml"


def test_its_schemas_take_what_the_wire_takes():
    check("entities", {"id": 5, "attrs": {"name": "Ann"}, "source": "crm", "distinct": True})
    check("entities", {"features": {"indices": [3], "values": [0.5], "width": 8}})
    check("entities", None)
    check("verdicts", {"a": "crm/1", "b": 2, "same": None})
    for topic, wrong in [("entities", {"attrs": "Ann"}), ("edges", None), ("verdicts", {"a": 1, "b": 2})]:
        with pytest.raises(jsonschema.ValidationError):
            check(topic, wrong)


def test_a_java_program_sends_records_and_reads_resolved(system):
    need(shutil.which("javac"), "needs a JDK")
    system.send(range(50), None, people(50))
    pipeline = system.start("run", "--state", system.folder / "state")
    java = system.spawn(
        *("java", "-XX:TieredStopAtLevel=1", "-cp", f"{_jars()}/*", Path(__file__).with_name("Client.java")),
        *(system.connection.broker, system.connection.prefix),
    )

    def answers():
        assert java.alive, java.log
        return {id: json.loads(value) for id, value in re.findall(r"^resolved (\S+) (.*)\n", java.log, re.M)}

    def is_complete(found):
        crm, shop = found.get("crm/1"), found.get("shop/1")
        return crm and shop and crm["entity"] == shop["entity"] and found.get("shop/2", "unseen") is None

    wait_for(lambda: is_complete(answers()), "the match and the delete", timeout=200)
    for value in list(answers().values())[-5:]:
        check("resolved", value)
    check("matches", json.loads(system.read("matches")[0].value))
    assert pipeline.stop() == 0
