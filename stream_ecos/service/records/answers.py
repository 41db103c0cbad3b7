"""What goes to the predictions topic."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stream_ecos.service.records.record import Record


class Answer(msgspec.Struct, gc=False):
    id: Any
    prediction: Any
    confidence: float | None
    model_version: int
    partition: int
    offset: int


class BatchAnswer(msgspec.Struct, gc=False):
    ids: Sequence[Any]
    predictions: list[Any]
    confidences: list[float | None]
    model_version: int
    partition: int
    offset: int
    first_row: int


class AnswerEncoder:
    def __init__(self, format: str, max_bytes: int) -> None:
        encoder = msgspec.json.Encoder() if format == "json" else msgspec.msgpack.Encoder()
        self._encode: Callable[[Any], bytes] = encoder.encode
        self._max_bytes = max_bytes

    def answer(
        self, records: list[Record], predictions: list[Any], confidences: list[Any], version: int
    ) -> None:
        """Give each record its share of the predictions, which are for all their rows in order."""
        at = 0
        for record in records:
            partition, offset, end = record.source.partition, record.source.offset, at + len(record.rows)
            if record.batch:
                columns = record.ids, predictions[at:end], confidences[at:end]
                room = self._max_bytes - len(record.source.key or b"")
                record.answers = self._parts(BatchAnswer(*columns, version, partition, offset, 0), room)
            else:
                answer = Answer(record.ids[0], predictions[at], confidences[at], version, partition, offset)
                record.answers = (self._encode(answer),)
            at = end

    def _parts(self, answer: BatchAnswer, room: int) -> list[bytes]:
        """One message, or as many as it takes for each to fit the topic."""
        data, half = self._encode(answer), len(answer.ids) // 2
        if len(data) <= room or not half:
            return [data]
        parts = []
        for rows in (slice(0, half), slice(half, None)):
            columns = {name: getattr(answer, name)[rows] for name in ("ids", "predictions", "confidences")}
            first_row = answer.first_row + rows.start
            parts += self._parts(msgspec.structs.replace(answer, **columns, first_row=first_row), room)
        return parts
