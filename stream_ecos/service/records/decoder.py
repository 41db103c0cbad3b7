"""The shapes that a record may have."""

from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any

import numpy as np

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records.documents import parse_json, parse_msgpack
from stream_ecos.service.records.plain import PlainReader
from stream_ecos.service.records.values import (
    LABEL_TYPES,
    Record,
    Row,
    for_learner,
    read_id,
    read_label,
    read_named,
    read_target,
    read_vector,
    width_of,
)
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Counted, Decoded, LateLabels, Message, Rejected, Rows

MAX_KEY_BYTES = 4096


class Decoder:
    """Reads each record by itself. What must agree between records is `Admission`'s business."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.records
        self._parse = parse_json if settings.records.format == "json" else parse_msgpack
        self._read_label = read_label if settings.model.task.has_classes else read_target
        self._read_plain = PlainReader(settings).read
        self._labels_topic = settings.kafka.labels_topic
        self._flat = settings.records.layout == "flat"
        self._label, self._id = settings.records.label_field, settings.records.id_field
        self._ignored = frozenset(settings.records.ignore)
        self._not_features = self._ignored | {self._label, self._id}

    def decode(self, messages: list[Message]) -> list[Decoded]:
        """Neighbours that are alike come back as one value. A record that cannot be used comes back rejected."""
        decoded: list[Decoded] = []
        run: list[Record] = []
        label_type = None
        for record in map(self._decode, messages):
            if run and not (
                type(record) is Record
                and not (record.batch or run[0].batch)
                and (record.width, bool(record.rows)) == (run[0].width, bool(run[0].rows))
                and record.label_type in (None, label_type or record.label_type)
            ):
                decoded.append(_together(run, label_type))
                run, label_type = [], None
            if isinstance(record, Record):
                run.append(record)
                label_type = label_type or record.label_type
            else:
                decoded.append(record)
        return [*decoded, _together(run, label_type)] if run else decoded

    def _decode(self, source: Message) -> Record | Rejected | Counted:
        value = source.value
        if value is None:
            return Counted("tombstone")
        try:
            if len(value) > self._settings.max_bytes:
                limit = self._settings.max_bytes
                raise Rejection(Reason.TOO_LARGE, f"{len(value)} bytes, but records.max_bytes is {limit}")
            if source.key is not None and len(source.key) > MAX_KEY_BYTES:
                raise Rejection(Reason.TOO_LARGE, f"the key has more than {MAX_KEY_BYTES} bytes")
            if source.topic != self._labels_topic and (plain := self._read_plain(source, value)):
                return plain
            return self._read(source, self._parse(value))
        except Rejection as rejection:
            return Rejected(source, rejection.reason, str(rejection))

    def _read(self, source: Message, document: Any) -> Record:
        if type(document) is not dict:
            raise Rejection(Reason.NOT_AN_OBJECT, f"expected an object, not {brief(document)}")
        rows, batch, width = ((), False, None) if source.topic == self._labels_topic else self.rows(document)
        if batch or (not rows and "labels" in document):
            record = self._read_batch(Record(source, rows, batch=True, width=width), document)
        else:
            label, id_ = self._read_label(document.get(self._label)), read_id(document.get(self._id))
            if label is None and not self._flat and document.get("labels") is not None:
                raise Rejection(Reason.BAD_BATCH, '"labels" goes with a list of rows, but here is one row')
            record = Record(source, rows, [label], [id_], False, width, LABEL_TYPES.get(type(label)))
        if not rows:
            self._check_late(record, document)
        return record

    def rows(self, document: dict[Any, Any]) -> tuple[Sequence[Row], bool, int | None]:
        """The rows of a record, whether it is a batch, and the length of its vectors."""
        if self._flat:
            named = {name: value for name, value in document.items() if name not in self._not_features}
            return [self._read_row(named)] if named else (), False, None
        features = document.get("features")
        if features is None:
            return (), False, None
        if type(features) is bytes:
            rows = self._unpack(features, document.get("width"))
            return rows, "width" in document, width_of(rows[0])
        if type(features) is not list or not features or type(features[0]) not in (list, dict):
            row = self._read_row(features)
            return [row], False, width_of(row)
        self._check_count(len(features))
        rows = [self._read_row(values) for values in features]
        if len(widths := set(map(width_of, rows))) > 1:
            raise Rejection(Reason.BAD_BATCH, "the rows of the batch differ in length or kind")
        return rows, True, widths.pop()

    def _read_row(self, values: Any) -> Row:
        if type(values) is list:
            self._check_width(len(values))
            return read_vector(values)
        if type(values) is not dict:
            raise Rejection(Reason.BAD_FEATURE, f"features must be a list or an object, not {brief(values)}")
        if not self._ignored.isdisjoint(values):
            values = {name: value for name, value in values.items() if name not in self._ignored}
        if values:
            self._check_width(len(values))
        return read_named(values)

    def _unpack(self, packed: bytes, width: Any) -> list[Row]:
        width = len(packed) // 4 if width is None else width
        if type(width) is not int or width <= 0 or not packed or len(packed) % (4 * width):
            raise Rejection(Reason.BAD_BATCH, f"{len(packed)} bytes are not rows of {brief(width)} float32s")
        self._check_width(width)
        self._check_count(len(packed) // (4 * width))
        with np.errstate(invalid="ignore"):  # signalling NaNs
            return np.frombuffer(packed, "<f4").astype(np.float64).view(f"V{8 * width}").tolist()

    def _read_batch(self, record: Record, document: dict[Any, Any]) -> Record:
        labels, ids = document.get("labels"), document.get("ids")
        count = len(record.rows) or (len(labels) if type(labels) is list else 0)
        self._check_count(count)
        for name, column in (("labels", labels), ("ids", ids)):
            if column is not None and (type(column) is not list or len(column) != count):
                raise Rejection(Reason.BAD_BATCH, f'"{name}" must be a list with one entry for each row')
        if labels is None and document.get(self._label) is not None:
            raise Rejection(Reason.BAD_BATCH, f'a batch takes "labels", not "{self._label}"')
        record.labels = [None] * count if labels is None else list(map(self._read_label, labels))
        record.ids = [None] * count if ids is None else list(map(read_id, ids))
        kinds = {LABEL_TYPES[kind] for kind in set(map(type, record.labels)) if kind in LABEL_TYPES}
        if len(kinds) > 1:
            raise Rejection(Reason.WRONG_LABEL_TYPE, f"the labels mix {' and '.join(sorted(kinds))}")
        record.label_type = kinds.pop() if kinds else None
        return record

    def _check_late(self, record: Record, document: dict[Any, Any]) -> None:
        others = document.keys() - self._not_features - {"features", "labels", "ids"}
        if others and record.message.topic != self._labels_topic:
            raise Rejection(
                Reason.NO_FEATURES,
                f'no "features", but {brief(sorted(map(str, others)))}: set records.layout to "flat" if '
                "those are features, or list them in records.ignore",
            )
        if record.label_type is None:
            raise Rejection(Reason.NO_FEATURES, f'neither features nor "{self._label}"')
        if None in record.ids:
            raise Rejection(Reason.BAD_ID, f'a label without features needs "{self._id}" to find them by')

    def _check_width(self, width: int) -> None:
        if width > self._settings.max_features:
            limit = self._settings.max_features
            raise Rejection(
                Reason.TOO_MANY_FEATURES, f"{width} features, but records.max_features is {limit}"
            )
        if not width:
            raise Rejection(Reason.NO_FEATURES, "the vector is empty")

    def _check_count(self, count: int) -> None:
        if count > self._settings.max_batch_rows:
            limit = self._settings.max_batch_rows
            raise Rejection(Reason.TOO_MANY_ROWS, f"{count} rows, but records.max_batch_rows is {limit}")


def _together(run: list[Record], label_type: str | None) -> Rows | LateLabels:
    first = run[0]
    messages = [first.message] * len(first.ids) if first.batch else [record.message for record in run]
    labels: list[Any] = [label for record in run for label in record.labels]
    ids: list[Any] = [id_ for record in run for id_ in record.ids]
    if not first.rows:
        late = LateLabels(messages, labels, ids, first.batch, label_type)
        return (
            late.take([i for i, label in enumerate(labels) if label is not None]) if None in labels else late
        )
    values = for_learner([row for record in run for row in record.rows])
    return Rows(messages, values, labels, ids, None, first.batch, first.width, label_type)
