import asyncio
import socket
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import uvloop
from aiokafka import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest, ProduceRequest_v7
from hypothesis import given
from hypothesis import strategies as st

from snapstream.worker.bulk.client import BulkClient
from snapstream.worker.bulk.frames import Frames, PartedProduceRequest
from snapstream.worker.bulk.writer import Sequences

parts = st.lists(st.binary(max_size=300), min_size=1, max_size=4)


@given(st.lists(st.tuples(st.integers(0, 99), parts), max_size=4))
def test_a_request_in_parts_has_aiokafka_s_own_bytes(batches):
    def encoded(kind, batches):
        request = kind(None, -1, 1000, [("é", batches), ("empty", [])])
        return b"header" + request.build(ProduceRequest_v7).encode()

    ours = encoded(PartedProduceRequest, batches)
    theirs = encoded(ProduceRequest, [(partition, b"".join(batch)) for partition, batch in batches])
    assert (len(ours), b"".join(ours.parts)) == (len(theirs), theirs)


@given(st.lists(st.binary(min_size=4, max_size=300), max_size=5), st.integers(1, 400))
def test_answers_are_handed_over_whole_however_they_are_cut(answers, most):
    handed = []
    frames = Frames(Mock(_requests=[(0, Mock(), None)], _handle_frame=handed.append))
    unread = b"".join(len(answer).to_bytes(4) + answer for answer in answers)
    while unread:
        buffer = frames.get_buffer(-1)
        size = min(most, len(buffer), len(unread))
        buffer[:size], unread = unread[:size], unread[size:]
        frames.buffer_updated(size)
    assert handed == answers


def test_a_write_to_a_connection_that_was_just_reset_raises_what_aiokafka_retries():
    async def write_after_reset():
        ours, theirs = socket.socketpair()
        with theirs:
            _, writer = await asyncio.open_connection(sock=ours)
            Frames(SimpleNamespace(_writer=writer, _protocol=Mock()))
            writer.transport.abort()
            await asyncio.sleep(0.01)
            writer.write(b"request")

    with pytest.raises(OSError, match="closed"):
        uvloop.run(write_after_reset())


def test_sequence_numbers_wrap_to_zero_as_kafka_s_do():
    async def after(*increments):
        sequences = Sequences(None, 0)
        for increment in increments:
            sequences.increment_sequence_number("partition", increment)
        return sequences.sequence_number("partition")

    assert [asyncio.run(after(2**31 - 2, step)) for step in (1, 2, 7)] == [2**31 - 1, 0, 5]


def test_a_first_answer_without_brokers_is_asked_again(monkeypatch):
    answers, known = [[], ["broker"]], []

    async def bootstrap(_):
        known.extend(answers.pop(0))

    monkeypatch.setattr(AIOKafkaClient, "bootstrap", bootstrap)
    client = BulkClient.__new__(BulkClient)
    client.cluster = SimpleNamespace(brokers=lambda: known)
    asyncio.run(client.bootstrap())
    assert known == ["broker"]
