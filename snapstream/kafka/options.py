"""A `Connection` in the terms of each client library."""

import asyncio
from collections.abc import Callable
from typing import Any

from aiokafka.abc import AbstractTokenProvider as AsyncTokenProvider
from kafka.net.sasl.oauth import AbstractTokenProvider

from snapstream.kafka.connection import Connection

_PROVIDER = "sasl_oauth_token_provider"


class _Tokens(AbstractTokenProvider):
    def __init__(self, fetch: Callable[[], str]) -> None:
        self._fetch = fetch

    def token(self) -> str:
        return self._fetch()


class _AsyncTokens(AsyncTokenProvider):
    def __init__(self, fetch: Callable[[], str]) -> None:
        self._fetch = fetch

    async def token(self) -> str:
        return await asyncio.to_thread(self._fetch)


def _options(connection: Connection, tokens: Callable[[Callable[[], str]], object]) -> dict[str, Any]:
    options = {
        "bootstrap_servers": connection.addresses,
        "client_id": "snapstream",
        **connection.security_options(),
    }
    if _PROVIDER in options:
        options[_PROVIDER] = tokens(options[_PROVIDER])
    return options


def aiokafka_options(connection: Connection) -> dict[str, Any]:
    return _options(connection, _AsyncTokens)


def kafka_python_options(connection: Connection) -> dict[str, Any]:
    return _options(connection, _Tokens)
