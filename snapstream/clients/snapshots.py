"""A consumer's communities in a local folder, so that a restart need not read all of `er` again."""

import logging
import zlib
from collections.abc import Collection
from pathlib import Path

import msgspec

from snapstream.errors import InputError
from snapstream.matching.communities import CommunitiesState
from snapstream.saving import make_state_folder, written_whole
from snapstream.wire.parsing import pack

log = logging.getLogger(__name__)

_FORMAT = 1


class Snapshot(msgspec.Struct):
    format: int
    topic: str
    """The identity of `er`."""
    offset: int
    """The state holds every record below it."""
    packed: msgspec.Raw = msgspec.field(name="state")

    @property
    def state(self) -> CommunitiesState:
        """Unpacked only when it is due, so that one partition's waste makes room for the next."""
        return msgspec.msgpack.decode(self.packed, type=CommunitiesState)


class Snapshots:
    """A file for each partition. They only save time: without a sound one, the partition is read again."""

    def __init__(self, folder: Path, topic: str) -> None:
        self._folder, self._topic = folder, topic
        make_state_folder(folder)

    def load(self, partition: int) -> Snapshot | None:
        try:
            stored = memoryview(self._path(partition).read_bytes())
            found = msgspec.msgpack.decode(stored[4:], type=Snapshot)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        is_sound = stored[:4] == zlib.crc32(stored[4:]).to_bytes(4)
        return found if is_sound and (found.format, found.topic) == (_FORMAT, self._topic) else None

    def save(self, partition: int, offset: int, state: CommunitiesState) -> None:
        packed = pack(Snapshot(_FORMAT, self._topic, offset, msgspec.Raw(pack(state))))
        try:
            with written_whole(self._path(partition)) as file:
                file.writelines([zlib.crc32(packed).to_bytes(4), packed])
        except InputError as error:
            log.warning("The next start will take longer: %s", error)
            self.drop(partition)

    def drop(self, partition: int) -> None:
        self._path(partition).unlink(missing_ok=True)

    def keep_only(self, partitions: Collection[int]) -> None:
        """Any other file, a half-written one too, would keep entities that are deleted later."""
        for path in set(self._folder.glob("*er-*.snapshot*")) - set(map(self._path, partitions)):
            path.unlink(missing_ok=True)

    def _path(self, partition: int) -> Path:
        return self._folder / f"er-{partition}.snapshot"
