"""The model registry on the `models` topic, so that workers need no shared disk."""

import hashlib
import io
import logging
import time
import uuid
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Literal

from msgspec.structs import replace

from snapstream.closing import Closing
from snapstream.errors import ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.model import Model
from snapstream.registry.models_topic import ModelsReader, ModelsWriter
from snapstream.wire.models import (
    CHUNK_BYTES,
    TRAINER_KEY,
    Catalogue,
    Claim,
    Layout,
    Live,
    Manifest,
    Request,
    encode_control,
    manifest_key,
)
from snapstream.wire.records import Partition, Record

log = logging.getLogger(__name__)

KEPT_MODELS = 5
"""Besides the live one, this many that were live before it, and as many of the newest, are kept."""

_IDENTITY_SECONDS = 2


class Registry(Closing):
    """Small records are on partition 0 and chunks on the others, so following the pointer is cheap."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.connection = cluster, cluster.connection
        self._topic = cluster.connection.topic("models")
        self._writer: ModelsWriter | None = None
        self.catalogue = Catalogue()
        self._open()

    def _open(self) -> None:
        self.identity = self._cluster.identity("models")
        """Changes when the topic is made again. The catalogue then starts empty."""
        control, *others = self._cluster.partitions("models")
        self._chunk_partitions = others or [control]
        self._reader = ModelsReader(self._cluster, {control: 0})
        self._next_check = time.monotonic() + _IDENTITY_SECONDS
        self.catalogue.clear()
        self._apply(self._reader.past(self._cluster.offsets("models")))

    def close(self) -> None:
        self._reader.close()
        if self._writer:
            self._writer.close()
            self._writer = None

    def poll(self, timeout: float = 0) -> None:
        if time.monotonic() > self._next_check:
            self._reopen_if_remade()
        self._apply(self._reader.poll(timeout))

    def catch_up(self) -> None:
        self._reopen_if_remade()
        self._apply(self._reader.past(self._cluster.offsets("models")))

    def _reopen_if_remade(self) -> None:
        self._next_check = time.monotonic() + _IDENTITY_SECONDS
        if self._cluster.identity("models") != self.identity and self._cluster.exists("models"):
            log.warning("The topic %s was made again, without its models.", self._topic)
            self.close()
            self._open()

    def _apply(self, records: Iterable[Record]) -> None:
        for record in records:
            if not self.catalogue.apply(record.key or b"", record.value):
                log.error("Ignoring an unreadable record at offset %d of %s.", record.offset, self._topic)

    def load(self, version: str) -> Model:
        manifest = self.catalogue.manifests.get(version)
        if manifest is None:
            raise ModelError(
                f"There is no model {version}; `snapstream model list` shows those that are kept."
            )
        if not manifest.complete:
            raise ModelError(f"The model {version} is only half published; publish it again.")
        places: dict[bytes | None, int] = {
            key: at * CHUNK_BYTES for at, key in enumerate(manifest.chunk_keys)
        }
        starts = {Partition(self._topic, number): offset for number, offset in manifest.starts}
        whole = io.BytesIO()  # Filled in place, so that a large model is never in memory twice.
        with ModelsReader(self._cluster, starts) as reader:
            for record in reader.past(self._cluster.offsets("models")):
                if record.key in places and record.value:
                    whole.seek(places[record.key])
                    whole.write(record.value)
        data = whole.getvalue()
        if hashlib.sha256(data).hexdigest() != manifest.sha256:
            raise ModelError(f"The model {version} does not match its SHA-256; publish it again.")
        return Model.from_bytes(data)

    def check_width(self, model: Model) -> None:
        """Refuses a model that could not read what the live one has routed."""
        live = self.catalogue.live_manifest
        if live is None:
            return
        if live.takes_records != model.takes_records:
            ours, theirs = ("records", "vectors") if model.takes_records else ("vectors", "records")
        elif live.width != model.width:
            ours, theirs = f"{model.width} features", str(live.width)
        elif live.space and model.space and live.space != model.space:
            ours, theirs = f"the feature space {model.space!r}", repr(live.space)
        else:
            return
        raise ModelError(
            f"This model takes {ours}, but the live one takes {theirs}; a new feature space needs topics of "
            "its own, under another --prefix."
        )

    def upload(self, model: Model) -> None:
        """Stores a model without making it live."""
        self.check_width(model)
        data = model.to_bytes()
        ends = self._cluster.offsets("models")
        manifest = Manifest(
            model.version,
            hashlib.sha256(data).hexdigest(),
            len(data),
            model.width,
            model.communities,
            published=time.time(),
            starts=tuple((key.partition, ends[key]) for key in self._chunk_partitions),
            takes_records=model.takes_records,
            space=model.space,
        )
        if model.version not in self.catalogue.manifests:
            # Announced first, so that the chunks of an upload that dies are pruned like any others.
            self.record(manifest)
        self._write_chunks(manifest, [data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)])
        self.record(replace(manifest, complete=True))
        self._prune()

    def go_live(self, layout: Layout, request: Request | None = None) -> None:
        """Moves the pointer. Where a trainer has ever run, only it may, once the members are in place."""
        before = self.catalogue.live or Live(layout.version, layout.er_partitions)
        earlier = [version for version in (*before.earlier, before.version) if version != layout.version]
        rolled_back = request is not None and request.action == "rollback"
        if rolled_back and layout.version in before.earlier:
            earlier = list(before.earlier[: before.earlier.index(layout.version)])
        pinned = rolled_back if request else before.pinned
        self.record(
            Live(*layout, pinned, tuple(earlier[-KEPT_MODELS:]), request.id if request else before.request)
        )

    def order(self, action: Literal["publish", "rollback", "light", "full"], version: str = "") -> Request:
        """Asks the trainer to act, or moves the pointer at once where there never was one."""
        request = Request(uuid.uuid4().hex, action, version)
        self.catch_up()
        if self.catalogue.trainer:
            self.record(request)
        elif version:
            live = self.catalogue.live
            er_partitions = live.er_partitions if live else len(self._cluster.partitions("er"))
            self.go_live(Layout(version, er_partitions), request)
        else:
            raise ModelError(
                "Only a trainer can refresh the model, and none has run; start `snapstream trainer`."
            )
        return request

    def record(self, message: Manifest | Live | Request | Claim) -> None:
        key, value = encode_control(message)
        self._write((0, key, value))
        self.catch_up()

    def forget_trainer(self) -> None:
        self._write((0, TRAINER_KEY, None))

    def _prune(self) -> None:
        catalogue = self.catalogue
        kept = {manifest.version for manifest in catalogue.by_age[-KEPT_MODELS:]}
        if catalogue.live:
            kept |= {catalogue.live.version, *catalogue.live.earlier}
        if catalogue.pending:
            kept.add(catalogue.pending.version)
        for version in catalogue.manifests.keys() - kept:
            manifest = catalogue.manifests.pop(version)
            self._write_chunks(manifest, [None] * len(manifest.chunk_keys))
            self._write((0, manifest_key(version), None))

    def _write_chunks(self, manifest: Manifest, chunks: Sequence[bytes | None]) -> None:
        partitions = cycle(number for number, _ in manifest.starts)
        self._write(*zip(partitions, manifest.chunk_keys, chunks, strict=False))

    def _write(self, *records: tuple[int, bytes, bytes | None]) -> None:
        # Made on first use, so that a role that only reads needs no right to write.
        self._writer = self._writer or ModelsWriter(self._cluster)
        self._writer.write(*records)
