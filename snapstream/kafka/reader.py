"""Blocking, bulk reads: from chosen offsets, or as a member of a consumer group."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

from snapstream.closing import Closing
from snapstream.errors import BrokerError
from snapstream.kafka import background
from snapstream.kafka.bulk.consumer import GROUP_OPTIONS, BulkConsumer, Packed
from snapstream.kafka.connection import Connection
from snapstream.kafka.options import aiokafka_options
from snapstream.wire.records import Fetched, Record

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, int]


class _Blocking(Closing):
    def __init__(self, connection: Connection, **options: Any) -> None:
        async def start() -> BulkConsumer:
            consumer = BulkConsumer(**aiokafka_options(connection), **options)
            await consumer.start()
            return consumer

        self._consumer = background.finish(start())

    async def _fetch(self, timeout: float) -> list[Fetched]:
        unpacked = map(Packed.unpack, await self._consumer.fetch(timeout))
        return [fetched for fetched in unpacked if fetched.records]

    def close(self) -> None:
        with suppress(BrokerError):
            background.finish(self._consumer.stop(), timeout=5)


class Reader(_Blocking):
    """Reads the given partitions, each from its offset or, for None, from the earliest."""

    def __init__(self, connection: Connection, starts: Mapping[TopicPartition, int | None]) -> None:
        super().__init__(connection)
        self.positions: Offsets = background.finish(self._assign(starts))
        """The offset after all that `poll` has returned."""

    async def _assign(self, starts: Mapping[TopicPartition, int | None]) -> Offsets:
        earliest = await self._consumer.beginning_offsets(list(starts))
        self._consumer.assign(list(starts))
        positions = {key: earliest[key] if start is None else start for key, start in starts.items()}
        for partition, position in positions.items():
            self._consumer.seek(partition, position)
        return positions

    def poll(self, timeout: float = 0.5) -> list[Fetched]:
        return background.finish(self._poll(timeout))

    async def _poll(self, timeout: float) -> list[Fetched]:
        fetch = await self._fetch(timeout)
        self.positions.update(self._consumer.positions())
        return fetch

    def reached(self, ends: Offsets) -> bool:
        return all(self.positions[partition] >= end for partition, end in ends.items())

    def past(self, ends: Offsets) -> Iterator[Fetched]:
        """Reads until these offsets are reached, and so maybe beyond."""
        heard = time.monotonic()
        while not self.reached(ends):
            for fetched in self.poll():
                yield fetched
                heard = time.monotonic()
            if time.monotonic() - heard > background.ANSWER_SECONDS:
                raise BrokerError("Kafka stopped answering in the middle of a read; check the broker.")

    def until(self, ends: Offsets) -> Iterator[Fetched]:
        """Every record below these offsets, and no other."""
        for topic, partition, records in self.past(ends):
            end = ends[TopicPartition(topic, partition)]
            yield Fetched(topic, partition, [record for record in records if record.offset < end])


@dataclass(eq=False)
class Share:
    """One partition, for as long as this member of the group holds it without a break."""

    position: int | None = None
    finished: int = 0
    """The group has dealt with every record below this offset."""
    committed: int | None = None
    lost: bool = False


class GroupReader(_Blocking, ConsumerRebalanceListener):
    """Shares a topic with its group. With `replay`, a partition that it gains is read from its start."""

    def __init__(self, connection: Connection, topic: str, group: str, replay: bool = False) -> None:
        super().__init__(connection, group_id=group, **GROUP_OPTIONS)
        self._replay = replay
        self._shares: dict[TopicPartition, Share] = {}
        self.joined = False
        background.finish(self._subscribe(topic))

    async def _subscribe(self, topic: str) -> None:
        self._consumer.subscribe([topic], listener=self)

    def poll(self, timeout: float = 0.5) -> list[tuple[Share, list[Record]]]:
        """Asking for more marks all that was returned before as finished."""
        return background.finish(self._poll(timeout))

    async def _poll(self, timeout: float) -> list[tuple[Share, list[Record]]]:
        for share in self._shares.values():
            share.finished = max(share.finished, share.position or 0)
        fetch = await self._fetch(timeout)
        for key, position in self._consumer.positions().items():
            if key in self._shares:
                self._shares[key].position = position
        polled = [(self._shares[TopicPartition(topic, number)], records) for topic, number, records in fetch]
        unknown = {key: share for key, share in self._shares.items() if share.committed is None}
        for share, offset in zip(
            unknown.values(), await asyncio.gather(*map(self._consumer.committed, unknown)), strict=True
        ):
            share.committed = offset or 0
            share.finished = max(share.finished, offset or 0)
        return polled

    def commit(self) -> None:
        background.finish(self._commit())

    async def _commit(self) -> None:
        shares = dict(self._shares)
        offsets = {
            key: share.finished
            for key, share in shares.items()
            if share.committed is not None and share.finished > share.committed
        }
        if not offsets:
            return
        try:
            await self._consumer.commit(offsets)
        except (CommitFailedError, IllegalStateError):
            log.warning("The group changed before a commit, so some records may be handed out again.")
            return
        for key, offset in offsets.items():
            if shares[key].committed is not None:
                shares[key].committed = offset

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.joined = False
        await self._commit()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for key in self._shares.keys() - assigned:
            self._shares.pop(key).lost = True
        unread = []
        for key in assigned:
            share = self._shares.setdefault(key, Share())
            share.committed = None
            if share.position is None:
                unread.append(key)
            else:
                self._consumer.seek(key, share.position)
        self.joined = True
        # Nothing above waits, so no fetch can come between the assignment and these seeks.
        if unread and self._replay:
            await self._consumer.seek_to_beginning(*unread)
