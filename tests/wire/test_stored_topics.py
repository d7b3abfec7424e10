"""What the first release wrote to its topics must always be read."""

import msgpack

from snapstream.wire.models import Catalogue, Claim, Live, Manifest, Request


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
        Claim("t", "done", True),
    )
    assert catalogue.live_manifest.chunk_keys == [b"chunk:v:0", b"chunk:v:1"]
