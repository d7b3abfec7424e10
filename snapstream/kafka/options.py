"""A `Connection` in the terms of each client library."""

import logging
import ssl
import time
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from snapstream.kafka.connection import Connection

_TOKEN_SECONDS = 60
"""librdkafka must be told when a token expires, and asks for the next one before then."""

_librdkafka_log = logging.getLogger("librdkafka")


class _Tokens(AbstractTokenProvider):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def token(self) -> str:
        return self._connection.token_function()

    def extensions(self) -> dict[str, str]:
        return self._connection.token_extensions


def kafka_python_options(connection: Connection) -> dict[str, Any]:
    """aiokafka takes the same, but for its token provider."""
    options: dict[str, Any] = {
        "bootstrap_servers": connection.addresses,
        "client_id": "snapstream",
        "security_protocol": connection.protocol,
    }
    if "SSL" in connection.protocol:
        options["ssl_context"] = connection.tls_context
    if "SASL" in connection.protocol:
        options["sasl_mechanism"] = connection.mechanism
        if connection.mechanism == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = _Tokens(connection)
        else:
            options["sasl_plain_username"], options["sasl_plain_password"] = connection.login
    return options


def confluent_options(connection: Connection) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap.servers": ",".join(connection.addresses),
        "client.id": "snapstream",
        "security.protocol": connection.protocol,
        # A topic made by accident would have the broker's settings, which lose data.
        "allow.auto.create.topics": False,
        "topic.metadata.refresh.interval.ms": 10_000,
        "reconnect.backoff.max.ms": 1000,
        "enable.metrics.push": False,
        "logger": _librdkafka_log,
        "log_level": 4,
    }
    if "SSL" in connection.protocol:
        tls = {
            "ssl.ca.location": connection.tls_ca_file or ssl.get_default_verify_paths().cafile,
            "ssl.certificate.location": connection.tls_cert_file,
            "ssl.key.location": connection.tls_key_file or connection.tls_cert_file,
            "ssl.key.password": connection.tls_key_password,
        }
        options |= {name: value for name, value in tls.items() if value}
    if "SASL" in connection.protocol:
        options["sasl.mechanism"] = connection.mechanism
        if connection.mechanism == "OAUTHBEARER":
            fetch, extensions = connection.token_function, connection.token_extensions
            options["oauth_cb"] = lambda _: (fetch(), time.time() + _TOKEN_SECONDS, "snapstream", extensions)
        else:
            options["sasl.username"], options["sasl.password"] = connection.login
    return options
