"""Faust's Kafka driver, changed to give one event a fetch and to commit only what was delivered.

All use of Faust's private parts is in this file, and Faust is pinned exactly. Stock Faust commits the
record on which an agent failed, stalls on offset gaps, reads aborted transactions, and in a rebalance
throws away what it has fetched.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, TypeVar

import faust
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from aiokafka.errors import KafkaError as KafkaError
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage, Message

from snapstream.kafka.connection import Connection
from snapstream.kafka.group_reader import GROUP_SETTINGS
from snapstream.monitoring.metrics import LAG
from snapstream.worker.bulk.client import aiokafka_options
from snapstream.worker.bulk.consumer import MAX_FETCH_BYTES, BulkConsumer
from snapstream.worker.live_model import LiveModel
from snapstream.worker.metrics import COMMIT_FAILURES, EXPIRED
from snapstream.worker.progress import Batch, Progress

log = logging.getLogger(__name__)
_faust_log = logging.getLogger("faust")

Result = TypeVar("Result")

_MAX_OPEN_BATCHES = 3
_FETCH_SECONDS = 0.5


class _BootStrategy(BootStrategy):
    def server(self) -> Iterable[Any]:
        """No tables, web server, leader topic or producer: the worker has no use for them."""
        app: Any = self.app
        app.tables._tables_registered.set()
        app.flow_control.resume()
        return [app.consumer, app.agents, app.topics, app._fetcher]


class _PassThrough(faust.Schema):
    def loads_key(self, app: Any, message: Message, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class BatchApp(faust.App):
    """A Faust app whose `entities` topic gives its agent a `Batch` an event."""

    BootStrategy = _BootStrategy
    logger = _faust_log

    def __init__(self, connection: Connection, live: LiveModel) -> None:
        super().__init__(
            connection.worker_group,
            broker=[f"kafka://{address}" for address in connection.addresses],
            broker_commit_interval=1.0,
            web_enabled=False,
        )
        self.connection = connection
        self.live = live
        self.progress = Progress()
        self.last_turn = time.monotonic()
        """When the fetch loop last came round, which it also does when idle."""
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.entities = self.topic(connection.topic("entities"), schema=_PassThrough())

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """The worker keeps nothing on disk."""

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    async def or_fail(self, work: Awaitable[Result]) -> Result:
        """After an error this never returns, since Faust would restart the task and go on."""
        try:
            return await work
        except Exception as error:
            self.fail(error)
            return await asyncio.Future()

    def _crash(self, reason: BaseException) -> None:
        self.fail(reason)

    async def drain(self) -> None:
        """Delivers and commits all that was fetched, and leaves the group."""
        consumer: Any = self.consumer
        await consumer.drain()


class _ConsumerThread(stock.AIOKafkaConsumerThread):
    logger = _faust_log
    app: Any
    _consumer: Any

    def _create_worker_consumer(self, transport: Any) -> BulkConsumer:
        options = aiokafka_options(self.app.connection)
        options |= {name.replace(".", "_"): value for name, value in GROUP_SETTINGS.items()}
        # A worker with few partitions then gets fetches as large as one with many.
        options["max_partition_fetch_bytes"] = MAX_FETCH_BYTES
        return BulkConsumer(EXPIRED.inc, group_id=self.app.conf.id, **options)

    async def next_batch(self) -> Batch:
        # Each route is a copy of the record, and it is the copies that take the memory.
        fetch = await self._consumer.fetch(_FETCH_SECONDS, int(MAX_FETCH_BYTES / self.app.live.router.routes))
        if self.app.live.waiting_for:  # A first load began during the fetch.
            for packed in fetch:
                self._consumer.rewind(packed)
            fetch = []
        layout, clocks = self.app.live.router.layout, self._consumer.clocks
        marks = {key: (at, f"{layout} {clocks[key]}") for key, at in self._consumer.positions().items()}
        batch = Batch(fetch, marks)
        # Begun in this thread, so that a revocation cannot slip in between the fetch and its record.
        self.app.progress.begin(batch)
        return batch

    async def commit_marks(self, marks: Mapping[TopicPartition, tuple[int, str]]) -> bool:
        try:
            held = self._consumer.assignment()
            await self._consumer.commit({key: mark for key, mark in marks.items() if key in held})
        except (CommitFailedError, IllegalStateError):
            COMMIT_FAILURES.inc()
            log.warning("The group changed before a commit, so some records may be routed again.")
            return False
        return True

    async def report_lag(self) -> None:
        LAG.clear()
        for key, lag in self._consumer.lags().items():
            LAG.labels("entities", key.partition).set(lag)

    async def leave(self) -> None:
        await self._consumer.stop()


class _Consumer(stock.Consumer):
    logger = _faust_log
    app: Any
    _thread: Any
    _draining = False

    def _new_consumer_thread(self) -> _ConsumerThread:
        self._finished_one = asyncio.Event()
        self._committing = asyncio.Lock()
        self._fetching = asyncio.Lock()
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _in_thread(self, work: Any) -> Any:
        running = asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop)
        return await self.app.or_fail(asyncio.wrap_future(running))

    async def _drain_messages(self, fetcher: Any) -> None:
        while not self._draining:
            self.app.last_turn = time.monotonic()
            if self.app.live.waiting_for:
                await asyncio.sleep(0.1)
                continue
            await self._until_open(_MAX_OPEN_BATCHES - 1)
            async with self._fetching:
                if not self._draining:
                    await self._hand_over(await self._in_thread(self._thread.next_batch()))

    async def _hand_over(self, batch: Batch) -> None:
        if not batch.fetch:
            self._finish(batch)
            return
        (topic, partition), offset, *_ = batch.fetch[0]
        event: Any = batch
        tp = TP(topic, partition)
        # An event has one partition, which Faust must know of to find the agent.
        await self.app.topics.on_partitions_assigned({tp})
        message = ConsumerMessage(topic, partition, offset, 0, 0, None, None, event, None, tp=tp)
        message.generation_id = self.app.consumer_generation_id
        await self.callback(message)

    def track_message(self, message: Message) -> None:
        """`Progress` does."""

    def on_buffer_full(self, tp: TP) -> None:
        """`_MAX_OPEN_BATCHES` bounds the queue; stock Faust would pause for a second."""

    def ack(self, message: Any) -> bool:
        self._finish(message.value)
        return True

    def _finish(self, batch: Batch) -> None:
        self.app.progress.finish(batch)
        self._finished_one.set()

    async def _until_open(self, most: int) -> None:
        while len(self.app.progress) > most:
            self._finished_one.clear()
            await self._finished_one.wait()

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        """Faust calls this every second."""
        async with self._committing:
            await self._in_thread(self._thread.report_lag())
            marks = self.app.progress.uncommitted()
            if marks and await self._in_thread(self._thread.commit_marks(marks)):
                self.app.progress.note_commit(marks)
        return True

    async def verify_all_partitions_active(self) -> None:
        """It only logs, from statistics that are not kept here; /healthz takes its place."""

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self._until_open(0)
        await self.commit()
        self.app.progress.forget()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.app.rebalancing = False
        log.info("Holding partitions %s.", sorted(tp.partition for tp in assigned))

    async def drain(self) -> None:
        self._draining = True
        async with self._fetching:
            await self._until_open(0)
        await self.commit()
        await self._in_thread(self._thread.leave())


class _Transport(stock.Transport):
    Consumer = _Consumer
