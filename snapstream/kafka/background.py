"""One event loop in a thread, so that blocking code can use aiokafka, which goes on sending heartbeats."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import uvloop
from aiokafka.errors import KafkaError

from snapstream.errors import BrokerError

Result = TypeVar("Result")

ANSWER_SECONDS = 120.0


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="snapstream-kafka", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_loop.cache_clear)


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


def finish(work: Coroutine[Any, Any, Result], timeout: float = ANSWER_SECONDS) -> Result:
    future = start(work)
    try:
        return future.result(timeout)
    except TimeoutError:
        raise BrokerError(f"Kafka has not answered for {timeout:g} s; check the broker.") from None
    except KafkaError as error:
        raise BrokerError(f"Kafka refused a request: {error}.") from error
    finally:
        future.cancel()
