"""Finding the row, the label, the id and the weight in a record. What a feature's value means is the model's affair."""

import logging
from collections.abc import Callable
from reprlib import repr as brief
from typing import Any

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records import entries, envelopes, paths
from stream_ecos.service.records.entries import Entry, Features, read_id, read_weight
from stream_ecos.service.settings import Settings
from stream_ecos.service.settings.label import LABEL_TYPES, with_type
from stream_ecos.service.stages import Label, LateLabels, Message, Rows, Values

log = logging.getLogger(__name__)

Content = Entry | Rows | LateLabels | None
"""One row or late label, a batch of either, or nothing, as in a change event that deletes."""

_LATE_BATCH = {"ids", "labels"}


class LayoutReader:
    """It takes apart the documents that it is given. A record that cannot be used raises `Rejection`."""

    def __init__(self, settings: Settings, to_predict: bool = False) -> None:
        """A record `to_predict` is always rows. Its labels are not read, and it need not be in its envelope."""
        self._settings = records = settings.records
        self._to_predict = to_predict
        self._task_label = (lambda _: None) if to_predict else settings.model.task.read_label
        self._opener = envelopes.Opener(records.root, records.label_field) if records.root else None
        self._always_flat, self._may_be_flat = records.layout == "flat", settings.may_be_flat
        self._label, self._id, self._ignored = records.label_field, records.id_field, records.ignore
        self._flat_weight = records.weight_field
        self._nested_weight = "weight" if records.weight_field is None else records.weight_field
        self._marks = records.late_label_when
        self._expects_no_envelope = "." not in records.label_field
        self._warned = to_predict

    def read(self, message: Message, document: Any, late: bool = False) -> Content:
        """With `late`, only ids and labels are read."""
        if type(document) is dict:
            late = late or (bool(self._marks) and self._is_marked(document))
            if self._opener:
                document = self._open(self._opener, document, late)
            if type(document) is dict:
                return self._read_object(message, document, late)
            if not document:
                return None
            return self._read_array(message, document, lambda each: self._read_object(message, each, late))
        return self._read_array(message, document, lambda each: self.read(message, each, late))

    def _is_marked(self, document: dict[Any, Any]) -> bool:
        for path, mark in self._marks.items():
            found = paths.find(document, path)
            if found is None or (mark != "*" and found != with_type(mark, LABEL_TYPES.get(type(found)))):
                return False
        root = paths.find(document, self._settings.root) if self._settings.root else document
        return type(root) is dict and self._read_label(paths.find(root, self._label)) is not None

    def _open(self, opener: envelopes.Opener, document: dict[Any, Any], late: bool) -> Any:
        try:
            return opener.open(document)
        except Rejection as rejection:  # a late label needs no envelope
            bare = document.keys() in (_LATE_BATCH, {self._id, self._label})
            if rejection.reason is Reason.NO_FEATURES and (late or bare or self._to_predict):
                return document
            raise

    def _read_array(self, message: Message, array: Any, read: Callable[[Any], Content]) -> Content:
        """An array of records is a batch."""
        if type(array) is list:
            self._check_count(len(array))
        if type(array) is not list or set(map(type, array)) != {dict}:
            raise envelopes.not_an_object(array)
        found: list[Any] = [content for content in map(read, array) if content is not None]
        if any(type(content) is not tuple for content in found):
            raise Rejection(Reason.BAD_BATCH, "an array of records cannot hold batches")
        if len({features is None for features, *_ in found}) > 1:
            raise Rejection(Reason.BAD_BATCH, "the array mixes rows and late labels: send them apart")
        _one_width([features for features, *_ in found if features is not None])
        return entries.as_columns([message] * len(found), found, batch=True) if found else None

    def _read_object(self, message: Message, document: dict[Any, Any], late: bool) -> Content:
        label, id_ = paths.take(document, self._label), paths.take(document, self._id)
        flat = self._always_flat or (self._may_be_flat and "features" not in document)
        weight_field = self._flat_weight if flat else self._nested_weight
        weight = paths.take(document, weight_field) if weight_field else None
        for path in self._ignored:
            paths.take(document, path)
        if late or not document or (flat and document.keys() == _LATE_BATCH):
            return self._read_late(message, document, label, id_)
        if flat:
            if label is None and self._expects_no_envelope:
                self._refuse_envelope(document)
            features: Any = document
        elif (features := document.pop("features", None)) is None:
            if others := document.keys() - _LATE_BATCH:
                raise Rejection(Reason.NO_FEATURES, self._why_no_features(document, others))
            return self._read_late(message, document, label, id_)
        elif type(features) is dict:
            features = self._read_row(features) if self._ignored else features
            if document:
                self._check_others(document, label, warn=True)
        elif _is_batch(features, document):
            return self._read_batch(message, features, document, label)
        else:
            features = self._read_row(features)
            if document:
                self._check_others(document, label, warn=False)
        return (
            features,
            self._read_label(label),
            read_id(id_),
            None if weight is None else read_weight(weight),
        )

    def _read_label(self, label: Any) -> Label | None:
        if label != label:  # NaN, as pandas writes a gap
            return None
        try:
            return self._task_label(label)
        except InputError as error:
            raise Rejection(Reason.BAD_LABEL, str(error)) from None

    def _read_row(self, features: Any) -> Features:
        if type(features) is dict:
            for path in self._ignored:
                paths.take(features, path)
            return features
        if type(features) is list:
            self._check_width(len(features))
            return entries.pack(features)
        if type(features) is bytes:
            return self._unpack(features, len(features) // 4).tobytes()
        raise Rejection(Reason.BAD_FEATURE, f"features must be a list or an object, not {brief(features)}")

    def _unpack(self, packed: bytes, width: Any) -> np.ndarray:
        if type(width) is not int or width <= 0 or not packed or len(packed) % (4 * width):
            raise Rejection(Reason.BAD_BATCH, f"{len(packed)} bytes are not rows of {brief(width)} float32s")
        self._check_width(width)
        self._check_count(len(packed) // (4 * width))
        with np.errstate(invalid="ignore"):  # signalling NaNs
            return np.frombuffer(packed, "<f4").astype(np.float64).reshape(-1, width)

    def _read_batch(self, message: Message, features: Any, document: dict[Any, Any], label: Any) -> Rows:
        values: Values
        if type(features) is bytes:
            values = self._unpack(
                features, len(features) // 4 if document["width"] is None else document["width"]
            )
            width: int | None = values.shape[1]
        else:
            self._check_count(len(features))
            rows = list(map(self._read_row, features))
            width, values = _one_width(rows), entries.as_values(rows)
        count = len(values)
        if label is not None and document.get("labels") is None and not self._to_predict:
            raise Rejection(Reason.BAD_BATCH, f'a batch takes "labels", not "{self._label}"')
        labels, ids = (
            _column(document, "labels", count, self._read_label),
            _column(document, "ids", count, read_id),
        )
        weights = _column(document, "weights", count, read_weight) if self._nested_weight else [None] * count
        return entries.as_rows([message] * count, values, width, labels, ids, weights, batch=True)

    def _read_late(self, message: Message, document: dict[Any, Any], label: Any, id_: Any) -> Content:
        if self._to_predict:
            raise Rejection(Reason.NO_FEATURES, "the record has no features")
        batch = (labels := document.get("labels")) is not None and (label is None or type(labels) is list)
        if batch:
            count = len(labels) if type(labels) is list else 0
            self._check_count(count)
            labels = _column(document, "labels", count, self._read_label)
            pairs = zip(labels, _column(document, "ids", count, read_id), strict=True)
        else:
            pairs = zip([self._read_label(label)], [read_id(id_)], strict=True)
        found: list[Entry] = [(None, label, id_, None) for label, id_ in pairs if label is not None]
        if not found:
            raise Rejection(Reason.NO_FEATURES, f'neither features nor "{self._label}"')
        if any(entry[2] is None for entry in found):
            raise Rejection(Reason.BAD_ID, f'a label without features needs "{self._id}" to find them by')
        return entries.as_columns([message] * len(found), found, batch=True) if batch else found[0]

    def _refuse_envelope(self, document: dict[Any, Any]) -> None:
        """Flattened, it would give a row with no label, and nobody would learn why."""
        envelope = envelopes.recognise(document)
        if envelope and envelope.root and dict in map(type, document.values()):
            raise Rejection(
                Reason.NO_FEATURES, str(envelopes.advice(document, self._label, self._settings.root))
            )

    def _why_no_features(self, document: dict[Any, Any], others: set[Any]) -> str:
        return envelopes.advice(document, self._label, self._settings.root) or (
            f'no "features", but {brief(sorted(map(str, others)))}: set records.layout to "flat" if those are '
            "features, or list them in records.ignore"
        )

    def _check_others(self, others: dict[Any, Any], label: Any, warn: bool) -> None:
        if label is None and others.get("labels") is not None and not self._to_predict:
            raise Rejection(Reason.BAD_BATCH, '"labels" goes with a list of rows, but here is one row')
        if warn and not self._warned:
            self._warned = True
            log.warning(
                'Passing over %s beside "features". If they are features too, set records.layout to "flat". If '
                "not, list them in records.ignore",
                brief(sorted(map(str, others))),
            )

    def _check_width(self, width: int) -> None:
        if width > (limit := self._settings.max_features):
            raise Rejection(
                Reason.TOO_MANY_FEATURES, f"{width} features, but records.max_features is {limit}"
            )
        if not width:
            raise Rejection(Reason.NO_FEATURES, "the vector is empty")

    def _check_count(self, count: int) -> None:
        if count > (limit := self._settings.max_batch_rows):
            raise Rejection(Reason.TOO_MANY_ROWS, f"{count} rows, but records.max_batch_rows is {limit}")


def _is_batch(features: Any, document: dict[Any, Any]) -> bool:
    if type(features) is list:
        return bool(features) and type(features[0]) in (list, dict)
    return type(features) is bytes and "width" in document


def _one_width(rows: list[Features]) -> int | None:
    if len(widths := set(map(entries.width_of, rows))) > 1:
        raise Rejection(Reason.BAD_BATCH, "the rows of the batch differ in length or kind")
    return widths.pop() if widths else None


def _column(document: dict[Any, Any], name: str, count: int, read: Callable[[Any], Any]) -> list[Any]:
    if (column := document.get(name)) is None:
        return [None] * count
    if type(column) is not list or len(column) != count:
        raise Rejection(Reason.BAD_BATCH, f'"{name}" must be a list with one entry for each row')
    return list(map(read, column))
