"""A Faust agent as the manual shows it: one event at a time."""

import asyncio
import os
from pathlib import Path

import faust
import uvloop

from benchmarks.peers.work import CONNECTION, route_lean
from snapstream.tuning import tune_process


async def main():
    app = faust.App(
        CONNECTION.worker_group,
        broker=f"kafka://{CONNECTION.broker}",
        datadir=Path(os.environ["PEER_MODEL"]).with_name("faust"),
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_disable_leader=True,
        producer_linger=0.02,
    )
    outputs = {name: app.topic(name) for name in map(CONNECTION.topic, ("er", "lp"))}

    @app.agent(app.topic(CONNECTION.topic("entities")))
    async def route(stream):
        async for event in stream.events():
            message = event.message
            origin = (round(message.timestamp * 1000), message.partition, message.offset)
            for topic, [key], [value], [partition], *_ in route_lean([event.value], [origin]):
                await outputs[topic].send(key=key, value=value, partition=int(partition))

    tune_process()
    await app.start()
    await asyncio.Future()


uvloop.run(main())
