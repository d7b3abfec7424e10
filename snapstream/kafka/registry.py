"""The model registry on the `models` topic, so that workers need no shared disk."""

import hashlib
import logging
import time
import uuid
from collections.abc import Iterable, Sequence
from itertools import chain, cycle, islice
from typing import Literal

from aiokafka import TopicPartition
from msgspec.structs import replace

from snapstream.closing import Closing
from snapstream.errors import ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.writer import Writer
from snapstream.model import Model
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
from snapstream.wire.records import Fetched, Outgoing

log = logging.getLogger(__name__)

KEPT_MODELS = 5
"""Besides the live one, this many that were live before it, and as many of the newest, are kept."""


class Registry(Closing):
    """Small records are on partition 0 and chunks on the others, so following the pointer is cheap."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        control, *others = cluster.partitions("models")
        self._topic = control.topic
        self._chunk_partitions = others or [control]
        self._reader = Reader(cluster.connection, {control: None})
        self._writer: Writer | None = None
        self.catalogue = Catalogue()
        self.catch_up()

    def close(self) -> None:
        self._reader.close()
        if self._writer:
            self._writer.close()

    def poll(self, timeout: float = 0) -> None:
        self._apply(self._reader.poll(timeout))

    def catch_up(self) -> None:
        ends = self._cluster.offsets("models")
        self._apply(self._reader.past({key: ends[key] for key in self._reader.positions}))

    def _apply(self, fetch: Iterable[Fetched]) -> None:
        for record in chain.from_iterable(fetched.records for fetched in fetch):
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
        chunks: dict[bytes | None, bytes | None] = dict.fromkeys(manifest.chunk_keys)
        starts = {TopicPartition(self._topic, number): offset for number, offset in manifest.starts}
        ends = {key: end for key, end in self._cluster.offsets("models").items() if key in starts}
        with Reader(self._cluster.connection, starts) as reader:
            for fetched in reader.until(ends):
                chunks.update(
                    (record.key, record.value) for record in fetched.records if record.key in chunks
                )
        data = b"".join(filter(None, chunks.values()))
        if hashlib.sha256(data).hexdigest() != manifest.sha256:
            raise ModelError(f"The model {version} does not match its SHA-256; publish it again.")
        return Model.from_bytes(data)

    def check_width(self, model: Model) -> None:
        live = self.catalogue.live_manifest
        if live and live.width != model.width:
            raise ModelError(
                f"This model takes {model.width} features, but the live one takes {live.width}; "
                "a new feature space needs topics of its own, under another --prefix."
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
        self._write(Outgoing(self._topic, [key], [value], [0]))
        self.catch_up()

    def forget_trainer(self) -> None:
        self._write(Outgoing(self._topic, [TRAINER_KEY], [None], [0]))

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
            self._write(Outgoing(self._topic, [manifest_key(version)], [None], [0]))

    def _write_chunks(self, manifest: Manifest, chunks: Sequence[bytes | None]) -> None:
        partitions = list(islice(cycle(number for number, _ in manifest.starts), len(chunks)))
        self._write(Outgoing(self._topic, manifest.chunk_keys, chunks, partitions))

    def _write(self, records: Outgoing) -> None:
        # Made on first use, so that a role that only reads needs no right to write.
        self._writer = self._writer or Writer(self._cluster.connection)
        self._writer.write(records)
        self._writer.flush()
