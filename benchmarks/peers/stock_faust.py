"""A Faust agent that takes its events in batches. Faust's producer is idempotent only in transactions."""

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
        async for events in stream.take_events(1024, within=0.05):
            messages = [event.message for event in events]
            origins = [(round(each.timestamp * 1000), each.partition, each.offset) for each in messages]
            for topic, keys, values, partitions, *_ in route_lean([each.value for each in events], origins):
                for key, value, partition in zip(keys, values, partitions.tolist(), strict=True):
                    await outputs[topic].send(key=key, value=value, partition=partition)

    tune_process()
    await app.start()
    await asyncio.Future()


uvloop.run(main())
