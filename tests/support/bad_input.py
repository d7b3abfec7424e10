"""Records that `entities` must refuse, each with its code."""

import json

import msgpack
import numpy as np

from tests.support.samples import WIDTH

GOOD = [0.5] * WIDTH


def entity(**fields):
    return msgpack.packb({"id": "k", "features": GOOD} | fields)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def with_raw_attrs(raw):
    return entity(attrs=None)[:-1] + raw


BAD_RECORDS = {
    "garbage": (b"k", b"\xff\x00garbage", "undecodable"),
    "empty": (b"k", b"", "undecodable"),
    "cut short": (b"k", entity()[:-3], "undecodable"),
    "trailing bytes": (b"k", entity() + b"x", "undecodable"),
    "a list": (b"k", b"[1, 2]", "undecodable"),
    "huge claimed list": (b"k", b"\x81\xa8features\xdd\xff\xff\xff\xff", "undecodable"),
    "huge claimed bytes": (b"k", b"\x81\xa8features\xc6\xff\xff\xff\xff", "undecodable"),
    "bottomless": (b"k", with_raw_attrs(b"\x91" * 100_000), "undecodable"),
    "bottomless JSON": (b"k", b'{"attrs":' + b"[" * 100_000, "undecodable"),
    "no id": (None, entity(id=None), "no_id"),
    "empty id": (b"k", entity(id=""), "no_id"),
    "delete without a key": (None, None, "no_id"),
    "delete with an empty key": (b"", None, "no_id"),
    "no key": (None, entity(), "bad_key"),
    "another key": (b"other", entity(), "bad_key"),
    "binary key": (b"\xff\xfe", entity(id=None), "bad_id"),
    "float id": (b"k", entity(id=1.5), "bad_id"),
    "boolean id": (b"k", entity(id=True), "bad_id"),
    "long id": (b"k", entity(id="é" * 513), "too_large"),
    "no features": (b"k", msgpack.packb({"id": "k"}), "bad_features"),
    "text features": (b"k", entity(features=["a"] * WIDTH), "bad_features"),
    "narrow": (b"k", entity(features=GOOD[1:]), "wrong_width"),
    "sparse of another width": (
        b"k",
        entity(features={"indices": [1], "values": [1], "width": 9}),
        "wrong_width",
    ),
    "source a number": (b"k", entity(source=7), "bad_source"),
    "long source": (b"k", entity(source="x" * 257), "bad_source"),
    "distinct a word": (b"k", entity(distinct="yes"), "bad_source"),
    "float64 bytes": (b"k", entity(features=np.array(GOOD).tobytes()), "wrong_width"),
    "ragged bytes": (b"k", entity(features=b"\0" * (4 * WIDTH + 1)), "wrong_width"),
    "nan": (b"k", entity(features=[float("nan"), *GOOD[1:]]), "not_finite"),
    "infinite bytes": (b"k", entity(features=np.full(WIDTH, np.inf, "<f4").tobytes()), "not_finite"),
    "past float32": (b"k", entity(features=[1e300, *GOOD[1:]]), "not_finite"),
    "JSON nan": (b"k", json.dumps({"features": [float("nan")] * WIDTH}).encode(), "not_finite"),
    "sparse nan": (b"k", entity(features={"indices": [1], "values": [float("nan")]}), "not_finite"),
    "index too high": (b"k", entity(features={"indices": [WIDTH], "values": [1]}), "bad_index"),
    "index 2**32 - 1": (b"k", entity(features={"indices": [2**32 - 1], "values": [1]}), "bad_index"),
    "negative index": (b"k", entity(features={"indices": [-1], "values": [1]}), "bad_index"),
    "repeated index": (b"k", entity(features={"indices": [3, 1, 3], "values": [1, 2, 3]}), "bad_index"),
    "unpaired index": (b"k", entity(features={"indices": [1, 2], "values": [1]}), "bad_features"),
    "no values": (b"k", entity(features={"indices": [1]}), "bad_features"),
    "attrs a list": (b"k", entity(attrs=[1]), "bad_attrs"),
    "attrs with a number key": (b"k", entity(attrs={"a": {1: 2}}), "bad_attrs"),
    "attrs not UTF-8": (b"k", with_raw_attrs(b"\x81\xa1a\xa1\xff"), "bad_attrs"),
    "attrs past 64 bits": (b"k", json.dumps({"features": GOOD, "attrs": {"n": 2**70}}).encode(), "bad_attrs"),
    "large attrs": (b"k", entity(attrs={"a": "x" * 65_536}), "too_large"),
    "deep attrs": (b"k", entity(attrs=nested(17)), "too_large"),
    "large value": (b"k", entity(padding="x" * 921_600), "too_large"),
    "large once written out": (
        b"k",
        entity(features={"indices": [0] * 120_000, "values": [1] * 120_000}),
        "too_large",
    ),
}
