"""What the first release wrote to its topics must always be read."""

import msgpack

from snapstream.wire.er import ErRecord, Removal, decode_er
from snapstream.wire.features import Sparse
from snapstream.wire.lp import LpRecord, Target, unpack_lp
from snapstream.wire.models import Catalogue, Claim, Live, Manifest, Request
from snapstream.wire.parsing import pack_attrs
from tests.support.samples import FakeRecord


def test_the_er_and_lp_topics_of_the_first_release_are_read_whole():
    placed, known = (
        {"community": 7, "confidence": 0.5, "model": "v"},
        {"attrs": {"n": 1}, "origin": [9, 3, 4]},
    )
    expected = 7, 0.5, "v", pack_attrs({"n": 1}), (9, 3, 4)
    for sent, read in (b"12345678",) * 2, ({"indices": b"1234", "values": b"5678"}, Sparse(b"1234", b"5678")):
        value = msgpack.packb({"id": "a", "role": "home", **placed, "features": sent, **known})
        assert decode_er(FakeRecord(b"7:a", value), 2) == ErRecord("a", "home", *expected, features=read)
    null = FakeRecord(b"7:a", None, headers=[("snapstream.origin", msgpack.packb([9, 3, 4]))])
    assert decode_er(null, 2) == Removal("a", 7, (9, 3, 4))
    targets = [{"relation": "r", "inverse": True, "communities": [1]}]
    assert unpack_lp(
        msgpack.packb({"id": "a", **placed, "embedding": b"1234", **known, "targets": targets})
    ) == LpRecord("a", *expected[:3], b"1234", *expected[3:], [Target("r", True, [1])])


def test_the_models_topic_of_the_first_release_is_read_whole():
    manifest = {
        "version": "v",
        "sha256": "s",
        "size": 600_000,
        "width": 3,
        "communities": 2,
        "published": 1.5,
    }
    live = {
        "version": "v",
        "er_partitions": 12,
        "pinned": True,
        "earlier": ["u"],
        "request": "r",
        "refusal": "",
    }
    records = {
        b"manifest:v": manifest | {"starts": [[1, 40]], "complete": True},
        b"live": live | {"a later field": 1},
        b"request": {"id": "r", "action": "rollback", "version": "v"},
        b"trainer": {"token": "t", "first_load": "done", "numbered_ids": True},
    }
    catalogue = Catalogue()
    assert all(catalogue.apply(key, msgpack.packb(value)) for key, value in records.items())
    assert not catalogue.apply(b"live", b"junk")
    assert catalogue == Catalogue(
        {"v": Manifest("v", "s", 600_000, 3, 2, 1.5, ((1, 40),), True)},
        Live("v", 12, True, ("u",), "r"),
        Request("r", "rollback", "v"),
        Claim("t", "done"),
    )
    assert catalogue.live_manifest.chunk_keys == [b"chunk:v:0", b"chunk:v:1"]
