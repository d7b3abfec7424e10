"""What a program in another language relies on: the AsyncAPI file, and plain JSON with a stock client."""

import jsonschema
import pytest
import yaml

from snapstream.wire.asyncapi import as_yaml
from tests.support.needs import ROOT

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
