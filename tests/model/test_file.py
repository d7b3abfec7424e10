import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from snapstream import Model
from snapstream.errors import InputError, ModelError

pytestmark = pytest.mark.filterwarnings("error")

# Trained on four clumps, a hundred units along each axis, where each clump "follows" the one before it.
FORMAT_1 = Path(__file__).with_name("format-1.safetensors")
GOOD = FORMAT_1.read_bytes()
CLUMPS = 100 * np.eye(4)
TENSORS = sorted(safetensors.numpy.load(GOOD))


def rewritten(tensors=None, **header):
    with safetensors.safe_open(FORMAT_1, "numpy") as file:
        header = json.loads(file.metadata()["snapstream"]) | header
    tensors = safetensors.numpy.load(GOOD) | (tensors or {})
    present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    return safetensors.numpy.save(present, {"snapstream": json.dumps(header)})


def refused_or_usable(data):
    with suppress(ModelError):
        model = Model.from_bytes(data)
        placed = model.place(np.vstack([CLUMPS, np.full(4, 3e38), np.zeros(4)]), 0.5, 0.5)
        assert np.isfinite(placed.embedding).all() and np.isfinite(placed.confidence).all()
        assert {*placed.community, *placed.probe_communities, *placed.target_communities} <= {0, 1, 2, 3}


def test_a_format_1_file_still_opens():
    model = Model.load(FORMAT_1)
    assert (model.relations, model.columns) == (("follows",), ("a", "b", "c", "d"))
    assert model.assign(CLUMPS).tolist() == [0, 1, 2, 3]
    assert model.lp_routes(CLUMPS, "follows").argmax(axis=1).tolist() == [3, 0, 1, 2]
    assert model.version == hashlib.sha256(GOOD).hexdigest()[:12] and model.to_bytes() == GOOD
    assert (model.takes_records, model.made, model.space, model.sources) == (False, None, None, ())


def test_loading_copies_no_weights(trained):
    data = trained[0].to_bytes()
    assert np.shares_memory(Model.from_bytes(data).projector.first, np.frombuffer(data, np.uint8))


def test_a_saved_model_is_the_same_model(trained, tmp_path):
    model, rows = trained
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded.to_bytes() == model.to_bytes() and loaded.version == model.version
    assert all(map(np.array_equal, loaded.place(rows), model.place(rows)))


def test_a_path_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(ModelError, match="nowhere"):
        Model.load(tmp_path / "nowhere")
    with pytest.raises(InputError, match="nowhere"):
        Model.load(FORMAT_1).save(tmp_path / "nowhere" / "model")


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ModelError, match=r"newer format 3.*upgrade"):
        Model.from_bytes(rewritten({"sizes": None}, format=3, more=True))


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr("snapstream.model.file.MAX_BYTES", len(GOOD) - 1)
    with pytest.raises(ModelError, match="over the limit"):
        Model.load(FORMAT_1)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"id,label\n" * 9,
        GOOD[:-1],
        GOOD + b"\0",
        (10**5).to_bytes(8, "little") + b"[" * 10**5,
        safetensors.numpy.save({"weight": np.zeros(3)}),
        rewritten(format=0),
        rewritten(relations=[]),
        rewritten(relations=["follows", "follows"]),
        rewritten(columns=["a", "a", "b", "c"]),
        rewritten(sampled=0),
        rewritten(records={"weights": {"name": 1e30}, "unseen_weight": 1, "ignored": [], "sources": []}),
        rewritten({"links.table.indices": np.full(8, 4, np.int32)}),
        rewritten({"links.table.indptr": np.int32([0, 5, 2, 3, 4, 5, 6, 7, 8])}),
    ],
    ids=len,
)
def test_what_is_no_whole_model_is_refused(data):
    with pytest.raises(ModelError):
        Model.from_bytes(data)


@pytest.mark.parametrize("name", TENSORS)
def test_every_tensor_is_checked(name):
    good = safetensors.numpy.load(GOOD)[name]
    out_of_range = np.full_like(good, np.nan if good.dtype.kind == "f" else -1)
    for bad in (None, good[:-1], good[None], good.astype(np.float64), out_of_range):
        with pytest.raises(ModelError):
            Model.from_bytes(rewritten({name: bad}))


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, len(GOOD) - 1), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_file_with_changed_bytes_is_refused_or_usable(changes):
    data = bytearray(GOOD)
    for place, value in changes:
        data[place] = value
    refused_or_usable(data)


@given(st.dictionaries(st.sampled_from(TENSORS), st.sampled_from([0, 1e-40, 1e6, -1e6, 1e30, 3e38])))
def test_a_file_with_extreme_weights_is_refused_or_usable(values):
    tensors = safetensors.numpy.load(GOOD)
    floats = [name for name in values if tensors[name].dtype.kind == "f"]
    refused_or_usable(rewritten({name: np.full_like(tensors[name], values[name]) for name in floats}))
