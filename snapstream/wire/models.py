"""The `models` topic: model files in chunks, and the small records that say which one is live."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from snapstream.wire.parsing import UNREADABLE, pack

CHUNK_BYTES = 512 * 1024
HOLD_SECONDS = 20
"""A trainer's hold on arrivals lapses when it has not been renewed for this long."""


class Manifest(msgspec.Struct, frozen=True):
    version: str
    sha256: str
    size: int
    width: int
    communities: int
    published: float
    starts: tuple[tuple[int, int], ...]
    """The partitions that hold its chunks, each with an offset from which they are found."""
    complete: bool = False
    takes_records: bool = False
    space: str | None = None
    """The name of the feature space, if it has one."""

    @property
    def chunk_keys(self) -> list[bytes]:
        return [f"chunk:{self.version}:{index}".encode() for index in range(-(-self.size // CHUNK_BYTES))]


class Layout(NamedTuple):
    """All that decides where an entity goes on `er`."""

    version: str
    er_partitions: int

    def __str__(self) -> str:
        return f"{self.version}/{self.er_partitions}"


class Live(msgspec.Struct, frozen=True):
    version: str
    er_partitions: int
    pinned: bool = False
    """Set by a rollback: the trainer starts no refresh by itself."""
    earlier: tuple[str, ...] = ()
    """What was live before, the latest last."""
    request: str = ""
    """The last request that was carried out or turned down."""
    refusal: str = ""
    """Why it was turned down, if it was."""

    @property
    def layout(self) -> Layout:
        return Layout(self.version, self.er_partitions)


class Request(msgspec.Struct, frozen=True):
    """An operator's order to the trainer. A later one takes its place."""

    id: str
    action: Literal["publish", "rollback", "light", "full"]
    version: str = ""


class Claim(msgspec.Struct, frozen=True):
    """The trainer that started last; an earlier one stops when it reads this."""

    token: str
    first_load: Literal["none", "running", "done"] = "none"
    """While it runs, workers hold arrivals back, or those would meet empty communities."""


TRAINER_KEY, RENEWAL_KEY = b"trainer", b"renewal"
_KEYS = {Live: b"live", Request: b"request", Claim: TRAINER_KEY}


def manifest_key(version: str) -> bytes:
    return f"manifest:{version}".encode()


def encode_control(message: Manifest | Live | Request | Claim) -> tuple[bytes, bytes]:
    key = manifest_key(message.version) if isinstance(message, Manifest) else _KEYS[type(message)]
    return key, pack(message)


@dataclass
class Catalogue:
    """What the small records add up to."""

    manifests: dict[str, Manifest] = field(default_factory=dict)
    live: Live | None = None
    request: Request | None = None
    trainer: Claim | None = None
    _trainer_heard: float = field(default=0, compare=False)
    """By this machine's own clock, so that no two clocks need agree."""

    def clear(self) -> None:
        self.manifests, self.live, self.request, self.trainer = {}, None, None, None

    def apply(self, key: bytes, value: bytes | None) -> bool:
        """False for a record of ours that cannot be read; what was known before then stands."""
        kind, _, version = key.decode(errors="replace").partition(":")
        if key in (TRAINER_KEY, RENEWAL_KEY):
            self._trainer_heard = time.monotonic()
        try:
            if kind == "manifest" and value is None:
                self.manifests.pop(version, None)
            elif kind == "manifest" and value:
                self.manifests[version] = _unpack(value, Manifest)
            for message, name in _KEYS.items():
                if key == name:
                    setattr(self, kind, None if value is None else _unpack(value, message))
        except (*UNREADABLE, ValueError):
            return False
        return True

    @property
    def is_loading(self) -> bool:
        """Whether a trainer has begun to put the known entities on `er`, and has not finished."""
        return self.trainer is not None and self.trainer.first_load == "running"

    @property
    def holds_arrivals(self) -> bool:
        return self.is_loading and time.monotonic() - self._trainer_heard < HOLD_SECONDS

    @property
    def pending(self) -> Request | None:
        return None if self.live and self.request and self.live.request == self.request.id else self.request

    @property
    def live_manifest(self) -> Manifest | None:
        return self.manifests.get(self.live.version) if self.live else None

    @property
    def by_age(self) -> list[Manifest]:
        """The newest last."""
        return sorted(self.manifests.values(), key=lambda manifest: manifest.published)


def _unpack(value: bytes, message: Any) -> Any:
    return msgspec.msgpack.decode(value, type=message)
