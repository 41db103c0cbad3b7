"""A short cut for the commonest record: one row of numbers, with nothing but a label and an id beside it."""

import struct
from typing import Annotated

import msgspec

from stream_ecos.service.records.values import LABEL_TYPES, MAX_TEXT, Record
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Message

_Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT)]
_Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_REST_RECORDS = 50


class _Plain(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    features: list[float] | dict[str, float]
    label: _Text | _Whole | bool | None = None
    id: _Text | _Whole | None = None


_decode = msgspec.json.Decoder(_Plain).decode


class PlainReader:
    """It gives what `Decoder` would, or None. msgspec makes the checks as it parses."""

    def __init__(self, settings: Settings) -> None:
        records = settings.records
        form = records.format, settings.may_be_flat, records.label_field, records.id_field, records.ignore
        self._suits = form == ("json", False, "label", "id", ()) and settings.model.task.has_classes
        self._max_features = records.max_features
        self._resting = 0

    def read(self, source: Message, value: bytes) -> Record | None:
        if self._resting or not self._suits:
            self._resting = max(0, self._resting - 1)
            return None
        try:
            plain = _decode(value)
        except (msgspec.DecodeError, ValueError):
            self._resting = _REST_RECORDS  # its neighbours are probably like it, and would be parsed twice
            return None
        features, label = plain.features, plain.label
        if not 0 < (width := len(features)) <= self._max_features:
            return None
        label_type = LABEL_TYPES.get(type(label))
        if isinstance(features, dict):
            return Record(source, [features], [label], [plain.id], False, None, label_type)  # type: ignore[list-item]
        return Record(
            source, [struct.pack(f"{width}d", *features)], [label], [plain.id], False, width, label_type
        )
