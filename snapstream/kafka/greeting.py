"""A first word with the broker. The clients' own start-up retries in silence, and hides why it fails."""

import time
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Producer

from snapstream.errors import BrokerError
from snapstream.kafka.connection import Connection
from snapstream.kafka.options import confluent_options

_CONNECT_SECONDS = 10
_ASK_SECONDS = 0.5


def greet(connection: Connection) -> None:
    """Raises, with the cause, unless one of the brokers lets us in."""
    errors: list[KafkaError] = []
    deadline = time.monotonic() + _CONNECT_SECONDS
    client = Producer(confluent_options(connection) | {"error_cb": errors.append, "log_level": 0})
    while time.monotonic() < deadline and all(each.code() != KafkaError._ALL_BROKERS_DOWN for each in errors):
        with suppress(KafkaException):
            client.list_topics(connection.topic("models"), _ASK_SECONDS)
            return
        client.poll(0)
    causes = (each.str() for each in errors if each.code() != KafkaError._ALL_BROKERS_DOWN)
    raise BrokerError(
        f"Cannot connect to Kafka at {connection.broker} over {connection.protocol} "
        f"({next(causes, 'no answer')}); check that it runs (`make kafka` starts one), and check --broker "
        "and the security settings."
    )
