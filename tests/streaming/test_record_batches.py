import pytest
from aiokafka import codec
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from hypothesis import example, given
from hypothesis import strategies as st

from snapstream.wire.limits import MAX_UNPACKED_BYTES
from snapstream.wire.records import Outgoing
from snapstream.worker.bulk.compression import Decompressor
from snapstream.worker.bulk.record_batches import TopicPacker, read_records, split_batches

# Sizes on each side of where a varint grows, and of where they are no longer looked up.
sized = st.sampled_from([0, 63, 64, 8191, 8192, 70_000]).map(lambda size: b"x" * size)
part = st.none() | st.binary(max_size=100) | sized
headers = st.lists(st.tuples(st.text(max_size=5), st.none() | st.binary(max_size=80)), max_size=2)
records = st.lists(st.tuples(part, part, st.integers(0, 3), headers), min_size=1, max_size=20)
limits = st.sampled_from([256, 20_000, 1_000_000])


def packed(groups, limit=256):
    packer = TopicPacker(limit)
    for group in groups:
        keys, values, partitions, notes, *tails = zip(*group, strict=True)
        packer.add(Outgoing("topic", keys, values, partitions, notes if any(notes) else None, *tails))
    for partition, batches in sorted(packer.batches.items()):
        for batch in batches:
            batch._set_producer_state(2**40, 3, 77)
            yield partition, b"".join(batch._build())


def by_aiokafka(sent, timestamp):
    builder = DefaultRecordBatchBuilder(2, 0, 0, 2**40, 3, 77, 2**30)
    for offset, (key, value, _, notes) in enumerate(sent):
        builder.append(offset, timestamp, key, value, notes)
    return bytes(builder.build())


@given(st.lists(records, min_size=1, max_size=3), limits)
@example([[(b"", None, 0, [])] * 9_000] * 2, 1_000_000)
def test_batches_have_aiokafka_s_own_bytes_and_hold_each_record_once_in_order(groups, limit):
    waiting = sorted((record for group in groups for record in group), key=lambda record: record[2])
    for partition, data in packed(groups, limit):
        header = DefaultRecordBatch(data)
        sent, waiting = waiting[: header.next_offset], waiting[header.next_offset :]
        assert data == by_aiokafka(sent, header.first_timestamp)
        assert {record[2] for record in sent} == {partition}
        assert len(data) <= limit or len(sent) == 1
    assert not waiting


@given(st.lists(st.tuples(part, st.binary(max_size=80), sized), min_size=1, max_size=9), limits)
def test_a_tail_ends_its_value(sent, limit):
    batches = packed([[(key, value, 0, [], tail) for key, value, tail in sent]], limit)
    read = [(record.key, record.value) for _, data in batches for record in read_records(memoryview(data))]
    assert read == [(key, value + tail) for key, value, tail in sent]


@given(records, st.integers(1, 40), st.integers(0, 7))
def test_a_flipped_bit_is_seen_and_a_cut_fetch_is_not_taken_for_one(sent, back, bit):
    batches = [data for _, data in packed([sent])]
    fetched = bytearray(b"".join(batches))
    assert list(split_batches(bytes(fetched))) == batches
    assert list(split_batches(bytes(fetched[:-back]))) == batches[:-1]
    fetched[-back] ^= 1 << bit
    with pytest.raises(CorruptRecordException):
        list(split_batches(bytes(fetched)))


@pytest.mark.parametrize(
    ("number", "encode"),
    [
        (1, lambda data: codec.gzip_encode(data, 1)),
        (2, codec.snappy_encode),
        (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
        (3, lambda data: codec.lz4_encode(data, 1)),
        (4, codec.zstd_encode),
    ],
)
def test_each_codec_is_unpacked_up_to_the_limit_and_no_further(number, encode):
    most = b"snapstre" * (MAX_UNPACKED_BYTES // 8)
    assert bytes(Decompressor().unpack(number, memoryview(encode(most)))) == most
    assert Decompressor().unpack(number, memoryview(encode(most + b"!"))) is None


@pytest.mark.parametrize("name", ["lz4", "zstd"])
def test_a_compressed_batch_is_smaller_and_reads_back_the_same(name):
    packer, values = TopicPacker(), [b"value %d " % number * 20 for number in range(500)]
    packer.add(Outgoing("topic", [None] * 500, values, [0] * 500))
    [batch] = packer.batches[0]
    batch.compress(name)
    [data] = split_batches(b"".join(batch._build()))
    assert len(data) < sum(map(len, values)) / 4
    assert [record.value for record in DefaultRecordBatch(data)] == values


@pytest.mark.parametrize("size", [-(2**31), -12, 0, 9, 48])
def test_a_size_that_no_batch_can_have_is_refused(size):
    with pytest.raises(CorruptRecordException):
        list(split_batches(bytes(8) + size.to_bytes(4, signed=True) + bytes(100)))
