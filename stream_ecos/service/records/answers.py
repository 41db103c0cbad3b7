"""What goes to the predictions topic."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stream_ecos.learners.answers import Answers
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Message, Rows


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
    def __init__(self, settings: Settings, max_bytes: int) -> None:
        encoder = msgspec.json.Encoder() if settings.records.format == "json" else msgspec.msgpack.Encoder()
        self._encode: Callable[[Any], bytes] = encoder.encode
        self._max_bytes = max_bytes

    def encode(self, rows: Rows, answers: Answers, versions: list[int]) -> tuple[list[Message], list[bytes]]:
        """The answers to publish, and the record that each is for."""
        confidences = [p or None for p in answers.probabilities.max(axis=1, initial=0).tolist()]
        columns = rows.ids, answers.predictions, confidences
        if not rows.batch:
            partitions, offsets = [m.partition for m in rows.messages], [m.offset for m in rows.messages]
            return rows.messages, list(
                map(self._encode, map(Answer, *columns, versions, partitions, offsets))
            )
        message = rows.messages[0]
        whole = BatchAnswer(*columns, versions[0], message.partition, message.offset, 0)
        parts = self._parts(whole, self._max_bytes - len(message.key or b""))
        return [message] * len(parts), parts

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
