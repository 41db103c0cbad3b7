"""Rows and labels as bytes for the log, and as digests for the index. Each call takes a whole batch."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest as xxh3

from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.service.labels.layout import COST_UNIT, ENTRY
from stream_ecos.service.stages import Id, Key, Label, Matched, Message, Receipt, Values

_RECEIPT_BYTES = 45
"""What a row is charged for its answer, which is not known when the row is admitted."""
_MAX_KEPT_RECORD_BYTES = 4096
_LONG_INTEGER, _BROKEN_TEXT = 1, 2


class StoredRows(NamedTuple):
    values: Sequence[bytes | dict[Any, Any]]
    """A vector is its float64 bytes."""
    keys: Sequence[Key]
    ids: Sequence[Id | None]
    weights: Sequence[float | None]
    receipts: Sequence[Receipt]

    def matched(self, messages: list[Message], labels: list[Any]) -> Iterator[Matched]:
        """The rows as they came, with their labels, in runs of one shape."""
        start, weighted = 0, self.weights.count(None) < len(self.weights)
        for size, run in groupby([len(row) if type(row) is bytes else 0 for row in self.values]):
            rows = slice(start, start := start + len(list(run)))
            chosen: Any = self.values[rows]
            values = (
                np.frombuffer(bytearray().join(chosen), "<f8").reshape(-1, size // 8)
                if size
                else list(chosen)
            )
            ids: Any = list(self.ids[rows])
            weights = (
                [1.0 if weight is None else weight for weight in self.weights[rows]] if weighted else None
            )
            yield Matched(messages[rows], values, labels[rows], ids, list(self.receipts[rows]), weights)


class StoredLabel(msgspec.Struct, array_like=True, gc=False):
    topic: str
    partition: int
    offset: int
    key: Key
    value: bytes | None
    """Its record, if that holds this label alone and is small."""
    id: Id | None
    label: Label

    @classmethod
    def of(cls, message: Message, id_: Id | None, label: Label, batch: bool) -> "StoredLabel":
        value = None if batch or len(message.value or b"") > _MAX_KEPT_RECORD_BYTES else message.value
        return cls(message.topic, message.partition, message.offset, message.key, value, id_, label)

    @property
    def message(self) -> Message:
        return Message(self.topic, self.partition, self.offset, -1, self.key, self.value)


def _from_extension(code: int, data: memoryview) -> int | str:
    if code == _LONG_INTEGER:
        return int.from_bytes(data, signed=True)
    return bytes(data).decode(errors="surrogatepass")


def _with_extensions(value: Any) -> Any:
    """JSON can hold two things that MessagePack cannot."""
    if isinstance(value, dict):
        return {_with_extensions(name): _with_extensions(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_extensions, value))
    if type(value) is int and not -(2**63) <= value < 2**64:
        return msgspec.msgpack.Ext(_LONG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    if isinstance(value, str) and not value.isascii():
        return msgspec.msgpack.Ext(_BROKEN_TEXT, value.encode(errors="surrogatepass"))
    return value


encode = msgspec.msgpack.Encoder(decimal_format="number").encode
_decode_rows = msgspec.msgpack.Decoder(ext_hook=_from_extension).decode
_decode_labels = msgspec.msgpack.Decoder(list[StoredLabel]).decode


def _encode_odd(row: Any) -> bytes:
    try:
        return encode(row)
    except (OverflowError, UnicodeEncodeError):
        return encode(_with_extensions(row))


def pack_values(values: Values) -> list[bytes]:
    """Each row's values in MessagePack."""
    if isinstance(values, np.ndarray):
        vectors = np.ascontiguousarray(values, "<f8").view(f"V{8 * values.shape[1]}").ravel().tolist()
        return list(map(encode, vectors))
    try:
        return list(map(encode, values))
    except (OverflowError, UnicodeEncodeError):
        return list(map(_encode_odd, values))


def pack_rows(
    packed_values: Iterable[bytes],
    keys: Iterable[Key],
    ids: Iterable[Id | None],
    weights: Iterable[float | None] | None,
    receipts: Iterable[Receipt | None],
) -> list[bytes]:
    columns = map(msgspec.Raw, packed_values), keys, ids, weights or repeat(None), receipts
    return list(map(encode, zip(*columns, strict=False)))


def unpack_rows(data: bytes, count: int) -> StoredRows:
    try:
        return StoredRows(*zip(*_decode_rows(_as_array(data, count)), strict=True))
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise Damaged(f"the rows that wait for labels are unusable: {error}") from error


def unpack_labels(data: bytes, count: int) -> list[StoredLabel]:
    try:
        return _decode_labels(_as_array(data, count))
    except (msgspec.DecodeError, ValueError) as error:
        raise Damaged(f"the labels that wait for rows are unusable: {error}") from error


def _as_array(items: bytes, count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4) + items


def id_hashes(ids: Sequence[Any], keys: Sequence[Key] | None = None) -> np.ndarray:
    """Each key has ids of its own, and 7 is the same id as "7". The lowest bit is left clear."""
    texts = map(str.encode, map(str, ids))
    if keys is None:
        hashes = map(xxh3, texts)
    else:
        seeds = {key: 0 if key is None else xxh3(key) for key in set(keys)}
        hashes = map(xxh3, texts, map(seeds.__getitem__, keys))
    return np.fromiter(hashes, np.uint64, len(ids)) << np.uint64(1)


def digests(items: Iterable[bytes], count: int) -> np.ndarray:
    """Sixteen bits of each, and never zero."""
    return (np.fromiter(map(xxh3, items), np.uint64, count) >> np.uint64(48)).clip(1)


def label_digests(labels: Sequence[Any]) -> np.ndarray:
    return digests(map(str.encode, map(str, labels)), len(labels))


def lengths(items: Sequence[bytes]) -> np.ndarray:
    return np.fromiter(map(len, items), np.int64, len(items))


def costs(sizes: np.ndarray) -> np.ndarray:
    """What payloads of these sizes count for against the disk limit, with their entries in the index."""
    return np.minimum((sizes + (ENTRY.itemsize + COST_UNIT // 2)) // COST_UNIT, 2**16 - 1)


def row_costs(packed_values: Sequence[bytes], keys: Iterable[Key], ids: Iterable[Id | None]) -> np.ndarray:
    names = np.fromiter(map(len, map(encode, zip(keys, ids, strict=True))), np.int64, len(packed_values))
    return costs(lengths(packed_values) + names + _RECEIPT_BYTES)
