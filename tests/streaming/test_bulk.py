from types import SimpleNamespace

from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.produce import ProduceRequest, ProduceRequest_v7
from aiokafka.record.memory_records import MemoryRecords
from hypothesis import given
from hypothesis import strategies as st

from snapstream.kafka.bulk_consumer import checksums_match
from snapstream.kafka.bulk_producer import TopicPacker, _JoinedProduceRequest
from snapstream.wire.records import Outgoing

part = st.none() | st.binary(max_size=300)
records = st.lists(st.tuples(part, part, st.integers(0, 3)), min_size=1, max_size=20)


def packed(*groups):
    packer = TopicPacker(SimpleNamespace(create_batch=lambda: BatchBuilder(256, 0)))
    for group in groups:
        packer.add(Outgoing("topic", *zip(*group, strict=True)))
    return {
        partition: b"".join(batch._build() for batch in batches)
        for partition, batches in packer.finish().items()
    }


@given(records, records)
def test_every_record_is_packed_once_and_in_order_however_batches_fill(first, second):
    read = []
    for partition, data in sorted(packed(first, second).items()):
        for batch in iter(MemoryRecords(data).next_batch, None):
            unpacked = list(batch)
            assert [record.offset for record in unpacked] == list(range(len(unpacked)))
            read += [(record.key, record.value, partition) for record in unpacked]
    assert read == sorted(first + second, key=lambda record: record[2])


@given(records, st.integers(1, 40), st.integers(0, 7))
def test_a_flipped_bit_is_seen_and_a_cut_fetch_is_not_taken_for_one(sent, back, bit):
    data = bytearray(b"".join(packed(sent).values()))
    assert checksums_match(bytes(data))
    assert checksums_match(bytes(data[:-back]))
    data[-back] ^= 1 << bit
    assert not checksums_match(bytes(data))


@given(records)
def test_a_request_joined_once_has_aiokafka_s_own_bytes(sent):
    arguments = (None, -1, 1000, [("é", list(packed(sent).items())), ("empty", [])])
    ours, theirs = (
        b"header" + kind(*arguments).build(ProduceRequest_v7).encode()
        for kind in (_JoinedProduceRequest, ProduceRequest)
    )
    assert (len(ours), b"size" + ours) == (len(theirs), b"size" + theirs)
