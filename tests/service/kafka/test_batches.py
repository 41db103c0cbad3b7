"""Our reading and writing of records, against the client's own."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from stream_ecos.service.kafka.batches import RECORD_OVERHEAD_BYTES, read_records, write_records
from stream_ecos.service.kafka.internals import messages_in
from stream_ecos.service.stages import Message

HEADER_BYTES = 61
fields = st.none() | st.binary(max_size=5) | st.sampled_from([63, 64, 9000, 40_000]).map(bytes)
times = st.integers(-1, 2**62)
quick = settings(max_examples=60, derandomize=True, deadline=None)


def batch_of(records, magic=2, codec=0, offset=0):
    builder = MemoryRecordsBuilder(magic, codec, 2**30, offset)
    for record in records:
        builder.append(*record)
    builder.close()
    return bytes(builder.buffer())


@quick
@given(
    st.lists(st.tuples(times, fields, fields, st.sampled_from([[], [("h", b"v")]])), min_size=1, max_size=12),
    st.integers(0, 4),
)
def test_it_reads_what_the_client_wrote_with_any_codec(records, codec):
    batch = MemoryRecords(batch_of(records, codec=codec)).next_batch()
    expected = [Message("t", 3, at, time, key, value, 0) for at, (time, key, value, _) in enumerate(records)]
    assert list(messages_in(batch, ("t", 3))) == expected


@pytest.mark.parametrize(("magic", "time"), [(0, -1), (1, 5)])
def test_it_reads_the_formats_of_old_brokers(magic, time):
    batch = MemoryRecords(batch_of([(5, b"k", b"v")], magic)).next_batch()
    assert list(messages_in(batch, ("t", 0))) == [Message("t", 0, 0, time, b"k", b"v", -1)]


@quick
@given(
    st.lists(st.tuples(fields, fields.filter(lambda v: v is not None)), max_size=8),
    times,
    st.integers(1, 10**6),
)
def test_it_writes_the_bytes_that_the_client_would(records, time, offset):
    first = [(2**40, None, b"")]
    written = write_records([k for k, _ in records], [v for _, v in records], offset + 1, time - 2**40)
    whole = batch_of(first + [(time, key, value) for key, value in records], offset=offset)
    assert written == whole[len(batch_of(first, offset=offset)) :]
    assert len(written) <= sum(RECORD_OVERHEAD_BYTES + len(k or b"") + len(v) for k, v in records)


def test_damaged_records_are_refused_or_read_within_their_bytes():
    data = batch_of([(7, b"key", b"value" * 30)] * 4)[HEADER_BYTES:]
    for count, cut in [(4, data[:-1]), (4, data + b"\0"), (5, data), (3, data), (-1, data), (2**31, data)]:
        with pytest.raises(ValueError):
            read_records(cut, count, ("t", 0), 0, 0, 0, False)
    for at in range(len(data)):
        for noise in (b"\0", b"\x7f", b"\xff" * 9 + b"\1"):
            damaged = data[:at] + noise + data[at + len(noise) :]
            with suppress(ValueError):
                assert all(
                    (m.value or b"") in damaged for m in read_records(damaged, 4, ("t", 0), 0, 0, 0, False)
                )
