"""aiokafka asks an absent broker for metadata in a tight loop, thousands of times a second."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaClient

_PAUSE_SECONDS = 0.25


def pause_after_failed_updates(client: AIOKafkaClient) -> None:
    update = client._metadata_update

    async def update_or_pause(*arguments: Any) -> bool:
        if not (updated := await update(*arguments)):
            await asyncio.sleep(_PAUSE_SECONDS)
        return updated

    client._metadata_update = update_or_pause
