import hashlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

import trainer
from snapstream.errors import ModelError
from snapstream.registry.registry import KEPT_MODELS, Registry
from snapstream.wire.models import Layout
from tests.support.samples import WIDTH, rows


def stand_in(data):
    """What `upload` needs of a model, around any bytes."""
    version = hashlib.sha256(data).hexdigest()[:12]
    return SimpleNamespace(
        to_bytes=lambda: data, version=version, width=WIDTH, communities=1, takes_records=False, space=None
    )


def test_a_running_worker_swaps_and_rolls_back_without_a_rebalance(system, stream_models):
    first, second = stream_models
    system.publish(first)
    assert "No model was live before" in system.run("model", "rollback", check=False).stderr
    worker = system.start("worker")
    for step, change in enumerate(
        [lambda: None, lambda: system.publish(second), lambda: system.run("model", "rollback")]
    ):
        change()
        worker.says("Routing with", times=step + 1)
        system.send([step], rows(1))
        system.drained()
    used = {each.key: each.fields["model"] for each in system.read("lp")}
    assert used == {b"0": first.version, b"1": second.version, b"2": first.version}
    assert worker.log.count("Holding partitions") == 1
    listed = json.loads(system.run("model", "list", "--json").stdout)
    assert [(each["version"], each["live"], each["pinned"]) for each in listed] == [
        (first.version, True, True),
        (second.version, False, False),
    ]


def test_a_half_published_corrupt_or_newer_model_is_ignored(system, live, stream_models):
    worker = system.start("worker").says("Routing with")
    data = stream_models[1].to_bytes()
    newer = data.replace(b'format\\":2', b'format\\":9')
    assert newer != data
    with Registry(system.cluster) as registry:
        for model, damage, cause in [
            (stand_in(data + b"a"), {"complete": False}, "half published"),
            (stand_in(data + b"b"), {"sha256": "0" * 64}, "SHA-256"),
            (stand_in(newer), {}, "upgrade"),
        ]:
            registry.upload(model)
            registry.record(replace(registry.catalogue.manifests[model.version], **damage))
            registry.go_live(Layout(model.version, 4))
            worker.says(cause)
    assert worker.stop() == 0
    system.start("worker")
    system.send(["a"], rows(1))
    system.drained()
    assert system.read("lp")[0].fields["model"] == live.version


def test_old_models_are_pruned_but_never_the_live_one(system, live):
    with Registry(system.cluster) as registry:
        for number in range(KEPT_MODELS + 3):
            registry.upload(stand_in(bytes([number]) * 600_000))
        assert len(registry.catalogue.manifests) == KEPT_MODELS + 1
        assert registry.load(live.version).to_bytes() == live.to_bytes()
        kept = {key for manifest in registry.catalogue.manifests.values() for key in manifest.chunk_keys}
    last = {each.key: each.value for each in system.stream("models")}
    assert {key for key, value in last.items() if value and key.startswith(b"chunk")} == kept


def test_another_feature_width_is_refused(system, live):
    narrow = trainer.train(trainer.Graph(np.ascontiguousarray(rows(40)[:, :5])), communities=2).model
    with pytest.raises(ModelError, match=f"takes 5 features, but the live one takes {WIDTH}"):
        system.publish(narrow)
