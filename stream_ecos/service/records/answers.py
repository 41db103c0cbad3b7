"""What goes to the predictions topic. The task says what an answer holds, and this puts it into records."""

import functools
import json
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec

from stream_ecos.learners.answers import Answers
from stream_ecos.service.records.documents import encoder
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Message, Rows

Columns = dict[str, list[Any]]

_PLURALS = {"id": "ids", "prediction": "predictions", "confidence": "confidences"}
_PARTITION, _OFFSET = attrgetter("partition"), attrgetter("offset")


def answer_columns(settings: Settings, ids: list[Any], answers: Answers) -> Columns:
    """The fields that differ from row to row, ready to be encoded."""
    task = settings.model.task
    columns = {"id": ids} | task.columns(answers, settings.answers.options(answers.classes))
    columns.setdefault("confidence", [None] * len(ids))
    if "probabilities" in columns:
        names = {label: label if isinstance(label, str) else json.dumps(label) for label in answers.classes}
        columns["probabilities"] = [
            row and {names[label]: share for label, share in row.items()} for row in columns["probabilities"]
        ]
    return columns


def for_batch(columns: Columns) -> Columns:
    """The same columns, under the names that the answer to a batch gives them."""
    return {_PLURALS.get(name, name): column for name, column in columns.items()}


class AnswerEncoder:
    def __init__(self, settings: Settings, max_bytes: int) -> None:
        self._settings = settings
        self._encode = encoder(settings.records.format)
        self._model = settings.model_name
        self._max_bytes = max_bytes

    def encode(self, rows: Rows, answers: Answers, versions: list[int]) -> tuple[list[Message], list[bytes]]:
        """The values to send, and beside them the records that they answer."""
        columns, messages = answer_columns(self._settings, rows.ids, answers), rows.messages
        if rows.batch:
            values = self._parts(for_batch(columns), messages[0], versions[0], 0)
            return messages[:1] * len(values), values
        origins = repeat(self._model), versions, map(_PARTITION, messages), map(_OFFSET, messages)
        return messages, list(
            map(self._encode, map(_answer_type(tuple(columns)), *columns.values(), *origins))
        )

    def _parts(self, columns: Columns, message: Message, version: int, first_row: int) -> list[bytes]:
        """One value, or as many as it takes for each to fit the topic."""
        origin = {"model": self._model, "model_version": version, "partition": message.partition}
        data = self._encode(columns | origin | {"offset": message.offset, "first_row": first_row})
        half = len(columns["ids"]) // 2
        if len(data) + len(message.key or b"") <= self._max_bytes or not half:
            return [data]
        parts = []
        for rows in (slice(0, half), slice(half, None)):
            part = {name: column[rows] for name, column in columns.items()}
            parts += self._parts(part, message, version, first_row + rows.start)
        return parts


@functools.cache
def _answer_type(fields: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Answer", [*fields, "model", "model_version", "partition", "offset"], gc=False)
