"""The worker: one Faust agent, and its life from start to exit."""

import asyncio
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import uvloop
from aiokafka.errors import KafkaError
from faust import Stream
from threadpoolctl import threadpool_limits

from snapstream.errors import BrokerError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.writer import AsyncWriter
from snapstream.monitoring.metrics import RECORDS_IN, RECORDS_OUT
from snapstream.monitoring.server import monitored
from snapstream.wire.records import Outgoing
from snapstream.worker.driver import BatchApp
from snapstream.worker.live_model import LiveModel
from snapstream.worker.metrics import report_delivery
from snapstream.worker.progress import Batch
from snapstream.worker.router import Budgets

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 8


@dataclass(frozen=True)
class WorkerSettings:
    budgets: Budgets
    metrics_host: str
    metrics_port: int
    stall_timeout: float
    """Exit after this long without progress; /healthz fails after half of it."""


class Worker:
    def __init__(self, cluster: Cluster, live: LiveModel, settings: WorkerSettings) -> None:
        self._settings = settings
        self._live = live
        self._writer = AsyncWriter(cluster.connection, settings.stall_timeout)
        self._app = BatchApp(cluster.connection, live)
        self._app.agent(self._app.entities, name="route")(self._route)

    async def _route(self, stream: Stream[Any]) -> None:
        try:
            async for event in stream.noack().events():
                batch: Any = event.value
                assert self._live.router
                outgoing = self._live.router.route(batch.fetch)
                await self._writer.write(outgoing)
                _report(batch, outgoing)
                del outgoing
                event.ack()
        except Exception as error:
            # Faust would restart the agent and go on. Nothing after this batch may be committed.
            self._app.fail(error)
            await asyncio.Future()

    def _health(self) -> str | None:
        stalled = max(self._app.progress.oldest_wait(), time.monotonic() - self._app.last_turn)
        return f"No progress for {stalled:.0f} s." if stalled > self._settings.stall_timeout / 2 else None

    async def run(self, stop: asyncio.Event) -> None:
        settings, app = self._settings, self._app
        with monitored(
            settings.metrics_host, settings.metrics_port, self._health, lambda: self._live.waiting_for
        ):
            _in_daemon(self._live.follow, app.fail)
            await self._unless_failed(self._writer.start())
            await self._unless_failed(app.start())
            # What is loaded by now stays for good, and batches make millions of objects without cycles.
            gc.freeze()
            gc.set_threshold(200_000)
            await self._unless_failed(stop.wait())
            log.info("Stopping: delivering and committing what was fetched.")
            try:
                await asyncio.wait_for(self._unless_failed(app.drain()), _DRAIN_SECONDS)
            except TimeoutError:
                raise BrokerError(
                    "Kafka did not answer while stopping; some records may be routed again."
                ) from None

    async def _unless_failed(self, work: Any) -> None:
        either = [self._app.failure, asyncio.ensure_future(work)]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        try:
            next(future for future in either if future.done()).result()
        except KafkaError as error:
            raise BrokerError(f"Kafka refused a request: {error}; check the broker and the ACLs.") from error


def _report(batch: Batch, outgoing: list[Outgoing]) -> None:
    timestamps = [record.timestamp for fetched in batch.fetch for record in fetched.records]
    report_delivery(batch.fetched_at, np.fromiter(timestamps, np.int64, len(timestamps)))
    RECORDS_IN.labels("entities").inc(len(timestamps))
    for records in outgoing:
        RECORDS_OUT.labels(records.topic.rpartition(".")[2]).inc(len(records.keys))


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
    # Workers scale by the process; more BLAS threads would only spin.
    threadpool_limits(1)
    cluster = Cluster(connection)
    cluster.require("entities", "er", "lp", "dlq", "models")
    live = LiveModel(cluster, settings.budgets)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await Worker(cluster, live, settings).run(stop)

    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.run_until_complete(serve())
