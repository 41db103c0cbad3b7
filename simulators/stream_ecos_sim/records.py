"""Events as the keys and JSON values of Kafka records."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_ecos.tables import Table
from stream_ecos_sim.scenario import Event, rows_of

_CHUNK = 2048
_DAMAGE = (
    lambda value: value[: len(value) // 2],
    lambda value: b"\xff\xfe" + value,
    lambda value: b"42",
    lambda value: b"\x00\x00\x00\x00\x07" + value,
    lambda value: b'{"features": [[1, 2], [3]], "labels": [0, 0]}',
)
"""Cut short, not UTF-8, no object, a Schema Registry frame, a ragged batch."""


def encode(table: Table, events: Sequence[Event]) -> Iterator[tuple[bytes | None, bytes]]:
    encoder = msgspec.json.Encoder()
    for start in range(0, len(events), _CHUNK):
        chunk = events[start : start + _CHUNK]
        part = table.take([event.row for event in chunk])
        rows: list[Any] = rows_of(part, chunk)
        if table.unnamed:
            rows = [list(map(row.get, table.names)) for row in rows]
        for event, features, key in zip(chunk, rows, part.keys or [None] * len(chunk), strict=True):
            record: dict[str, Any] = {} if event.id is None else {"id": event.id}
            if event.kind != "label":
                record["features"] = features
            if event.label is not None:
                record["label"] = event.label
            value = encoder.encode(record)
            if event.kind == "corrupt":
                value = _DAMAGE[event.row % len(_DAMAGE)](value)
            yield None if key is None else key.encode(), value
