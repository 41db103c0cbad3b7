"""The records inside Kafka's record batches (format 2), read and written many at a time.

A record is `length, attributes, time delta, offset delta, key, value, headers`, where every number is a zigzag
varint, and the key and the value each follow their length. The client reads and writes the batch around them.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from stream_ecos.machine import cached_kernel
from stream_ecos.service.stages import Key, Message, Partition

RECORD_OVERHEAD_BYTES = 32
"""No record without headers needs more than this besides its key and its value."""
_NO_FIELD = -1


@cached_kernel
def _locate(data: bytes, at: int, found: np.ndarray) -> int:
    """Fill a column of `found` for each record: time delta, offset delta, and the key's and the value's bounds.

    Returns where the records end, or -1 if they do not fit together.
    """
    for record in range(found.shape[1]):
        end = len(data)
        for field in range(6):
            number, shift = np.int64(0), 0
            while True:
                if at >= end or shift > 63:
                    return -1
                byte = np.int64(data[at])
                number |= (byte & 127) << shift
                at, shift = at + 1, shift + 7
                if byte < 128:
                    break
            number = np.int64(np.uint64(number) >> np.uint64(1)) ^ -(number & 1)
            if field == 0:
                if not 0 <= number <= end - at:
                    return -1
                end = at + int(number)
            elif field in (2, 3):
                found[field - 2, record] = number
            elif field > 3:
                if number > end - at:
                    return -1
                found[2 * field - 6, record] = at if number >= 0 else _NO_FIELD
                at += max(int(number), 0)
                found[2 * field - 5, record] = at
        at = end
    return at


def read_records(
    data: bytes, count: int, partition: Partition, offset: int, epoch: int, time: int, appended: bool
) -> Iterator[Message]:
    """`offset` and `time` are the batch's own. With `appended`, the broker has given all the records that time."""
    if not 0 <= count <= len(data):
        raise ValueError("the batch cannot hold so many records")
    found = np.empty((6, count), np.int64)
    if _locate(data, 0, found) != len(data):
        raise ValueError("the records do not fill their batch")
    found[0] = time if appended else found[0] + time
    found[1] += offset
    times, offsets, key_starts, key_ends, value_starts, value_ends = found.tolist()
    keys, values = _fields(data, key_starts, key_ends), _fields(data, value_starts, value_ends)
    return map(
        Message, repeat(partition[0]), repeat(partition[1]), offsets, times, keys, values, repeat(epoch)
    )


def _fields(data: bytes, starts: list[int], ends: list[int]) -> list[bytes | None]:
    return [None if start == _NO_FIELD else data[start:end] for start, end in zip(starts, ends, strict=True)]


class _Varints(dict[int, bytes]):
    def __missing__(self, number: int) -> bytes:
        rest, encoded = (number << 1) ^ (number >> 63), bytearray()
        while rest >= 128:
            encoded.append(rest & 127 | 128)
            rest >>= 7
        encoded.append(rest)
        if -1 <= number < 2**15:
            self[number] = bytes(encoded)
        return bytes(encoded)


_VARINTS = _Varints()


def write_records(keys: Iterable[Key], values: list[bytes], offset_delta: int, time_delta: int) -> bytes:
    """Consecutive records of one time, without headers."""
    varints, head, no_key = _VARINTS, b"\0" + _VARINTS[time_delta], _VARINTS[_NO_FIELD]
    join, deltas = b"".join, range(offset_delta, offset_delta + len(values))
    bodies = [
        join(
            (head, varints[at], no_key if key is None else varints[len(key)] + key, varints[len(v)], v, b"\0")
        )
        for at, key, v in zip(deltas, keys, values, strict=True)
    ]
    return join([varints[len(body)] + body for body in bodies])
