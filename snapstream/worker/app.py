"""The worker: one Faust agent, and its life from start to exit."""

import asyncio
import logging
import signal
import threading
import time
from array import array
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import uvloop

from snapstream.errors import BrokerError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.progress import report_lost_offsets
from snapstream.monitoring.server import monitored
from snapstream.tuning import tune_process
from snapstream.wire.records import Fetched
from snapstream.worker.bulk.consumer import Packed
from snapstream.worker.bulk.writer import Batches, BulkWriter, pack_batches
from snapstream.worker.driver import BatchApp, KafkaError
from snapstream.worker.live_model import LiveModel
from snapstream.worker.metrics import LOST_OFFSETS, report_delivery
from snapstream.worker.progress import Batch
from snapstream.worker.router import Budgets

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 8


@dataclass(frozen=True)
class WorkerSettings:
    budgets: Budgets
    compression: str
    metrics_host: str
    metrics_port: int
    stall_timeout: float
    """Exit after this long without progress; /healthz fails after half of it."""


class _Routed(NamedTuple):
    batches: Batches
    timestamps: np.ndarray


class Worker:
    def __init__(self, cluster: Cluster, live: LiveModel, settings: WorkerSettings) -> None:
        self._settings = settings
        self._live = live
        self._writer = BulkWriter(cluster.connection, settings.stall_timeout)
        self._arithmetic = ThreadPoolExecutor(1, "route")
        self._app = BatchApp(cluster.connection, live)
        self._app.agent(self._app.entities, name="route")(self._route)

    async def _route(self, stream: Any) -> None:
        """The agent. While one batch is on its way to the broker, a thread routes the next."""
        delivering: asyncio.Future[None] | None = None
        async for event in stream.noack().events():
            routed = await self._app.or_fail(
                asyncio.wrap_future(self._arithmetic.submit(self._prepare, event.value))
            )
            if delivering:
                await delivering
            delivering = asyncio.ensure_future(self._app.or_fail(self._deliver(event, routed)))
            del routed

    def _prepare(self, batch: Batch) -> _Routed:
        assert self._live.router
        timestamps = array("q")

        def unpack(packed: Packed) -> Fetched:
            fetched = packed.unpack()
            # Neighbours were appended at about one time, so in a long fetch a sample stands for all.
            step = 1 + len(fetched.records) // 64
            sample = array("q", [record.timestamp for record in fetched.records[::step]])
            timestamps.extend((sample * step)[: len(fetched.records)])
            return fetched

        router, refused = self._live.router, [letter for packed in batch.fetch for letter in packed.refused]
        batches = pack_batches(chain(router.route(map(unpack, batch.fetch)), [router.refuse(refused)]))
        if self._settings.compression != "none":
            for each in chain.from_iterable(batches.values()):
                each.compress(self._settings.compression)
        return _Routed(batches, np.asarray(timestamps))

    async def _deliver(self, event: Any, routed: _Routed) -> None:
        await self._writer.deliver(routed.batches)
        report_delivery(event.value.fetched_at, routed.timestamps, routed.batches)
        event.ack()

    def _stalled_seconds(self) -> float:
        return max(self._app.progress.oldest_wait(), time.monotonic() - self._app.last_turn)

    def _health(self) -> str | None:
        stalled = self._stalled_seconds()
        return f"No progress for {stalled:.0f} s." if stalled > self._settings.stall_timeout / 2 else None

    async def run(self, stop: asyncio.Event) -> None:
        settings, app = self._settings, self._app
        with monitored(
            settings.metrics_host, settings.metrics_port, self._health, lambda: self._live.waiting_for
        ):
            _in_daemon(self._live.follow, app.fail)
            starting = asyncio.ensure_future(app.or_fail(self._start()))
            await self._first_of(stop.wait(), self._until_stuck())
            if not starting.done():
                return
            log.info("Stopping: delivering and committing what was fetched.")
            try:
                await asyncio.wait_for(self._first_of(app.drain()), _DRAIN_SECONDS)
            except TimeoutError:
                raise BrokerError(
                    "Kafka did not answer while stopping; some records may be routed again."
                ) from None

    async def _start(self) -> None:
        await self._writer.start()
        await self._app.start()

    async def _until_stuck(self) -> None:
        """The net under all else. It looks twice, since the process may only have been paused."""
        limit, strikes = 1.5 * self._settings.stall_timeout, 0
        while strikes < 2:
            await asyncio.sleep(1)
            strikes = strikes + 1 if self._stalled_seconds() > limit else 0
        raise BrokerError(f"The worker has made no progress for {limit:g} s; check the broker.")

    async def _first_of(self, *work: Awaitable[Any]) -> None:
        """Waits for any of them, or raises what the app failed with."""
        futures = [self._app.failure, *map(asyncio.ensure_future, work)]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        try:
            next(future for future in futures if future.done()).result()
        except KafkaError as error:
            raise BrokerError(f"Kafka refused a request: {error}; check the broker and the ACLs.") from error


def _in_daemon(work: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
    loop = asyncio.get_running_loop()

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            loop.call_soon_threadsafe(on_error, error)

    threading.Thread(target=guarded, name=work.__name__, daemon=True).start()


def run_worker(connection: Connection, settings: WorkerSettings) -> None:
    """Returns after SIGTERM or SIGINT. Faust's threads are left running: end the process next."""
    tune_process()
    cluster = Cluster(connection)
    cluster.require("entities", "er", "lp", "dlq", "models")
    if report_lost_offsets(cluster, connection.worker_group, "entities", "lp"):
        LOST_OFFSETS.inc()
    live = LiveModel(cluster, settings.budgets)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await Worker(cluster, live, settings).run(stop)

    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.run_until_complete(serve())
