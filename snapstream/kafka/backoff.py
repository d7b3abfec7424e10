"""Two mends to how aiokafka waits for a broker."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaClient

_PAUSE_SECONDS = 0.25


def wait_patiently(client: AIOKafkaClient) -> None:
    """It asks an absent broker in a tight loop, and never recovers from a first answer without brokers."""
    update, bootstrap = client._metadata_update, client.bootstrap

    async def bootstrap_until_brokers() -> None:
        await bootstrap()
        while not client.cluster.brokers():
            await asyncio.sleep(_PAUSE_SECONDS)
            await bootstrap()

    async def update_or_pause(*arguments: Any) -> bool:
        if not (updated := await update(*arguments)):
            await asyncio.sleep(_PAUSE_SECONDS)
        return updated

    client._metadata_update, client.bootstrap = update_or_pause, bootstrap_until_brokers
