"""What a record holds for each row, and how many of those become columns."""

import math
import struct
from array import array
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any

import numpy as np

from stream_ecos.learners.tasks import MAX_LABEL_LENGTH
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.settings.label import LABEL_TYPES
from stream_ecos.service.stages import Id, Label, LateLabels, Message, Rows, Values

Features = bytes | list[Any] | dict[Any, Any]
"""A vector of numbers packed as float64, any other vector, or named values."""
Entry = tuple[Features | None, Label | None, Id | None, float | None]
"""Features, label, id and weight. Without features it is a late label."""


def pack(vector: list[Any]) -> Features:
    try:
        return struct.pack(f"{len(vector)}d", *vector)
    except (struct.error, OverflowError):
        return vector


def width_of(features: Features) -> int | None:
    """The length of a vector; None for named values."""
    if isinstance(features, dict):
        return None
    return len(features) // 8 if isinstance(features, bytes) else len(features)


def read_id(id_: Any) -> Id | None:
    kind = type(id_)
    if kind is str:
        if len(id_) <= MAX_LABEL_LENGTH and (id_.isascii() or id_.encode(errors="replace").decode() == id_):
            return id_
    elif id_ is None or (kind is int and -(2**63) <= id_ < 2**64):
        return id_
    elif kind is float and id_.is_integer() and abs(id_) < 2**53:  # as a decimal column gives it
        return int(id_)
    raise Rejection(
        Reason.BAD_ID,
        f"the id is {brief(id_)}: expected a whole number or up to {MAX_LABEL_LENGTH} characters",
    )


def read_weight(weight: Any) -> float | None:
    if weight is None:
        return None
    try:
        if 0 <= (number := float(weight)) < math.inf:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise Rejection(
        Reason.BAD_WEIGHT,
        f"the weight is {brief(weight)}: expected a number that is not negative (see records.weight_field)",
    )


def label_type_of(labels: Sequence[Label | None]) -> str | None:
    kinds = {LABEL_TYPES[kind] for kind in set(map(type, labels)) if kind in LABEL_TYPES}
    if len(kinds) > 1:
        raise Rejection(Reason.WRONG_LABEL_TYPE, f"the labels mix {' and '.join(sorted(kinds))}")
    return kinds.pop() if kinds else None


def as_columns(messages: list[Message], entries: list[Entry], batch: bool) -> Rows | LateLabels:
    """The entries are all late labels, or all rows of one width."""
    features, labels, ids, weights = map(list, zip(*entries, strict=True))
    if features[0] is None:
        return LateLabels(messages, labels, ids, batch=batch, label_type=label_type_of(labels))
    return as_rows(messages, as_values(features), width_of(features[0]), labels, ids, weights, batch)


def as_rows(
    messages: list[Message],
    values: Values,
    width: int | None,
    labels: list[Any],
    ids: list[Any],
    weights: list[Any],
    batch: bool,
) -> Rows:
    given = None if weights.count(None) == len(weights) else [1.0 if w is None else w for w in weights]
    return Rows(
        messages, values, labels, ids, given, batch=batch, width=width, label_type=label_type_of(labels)
    )


def as_values(rows: list[Any]) -> Values:
    """One matrix if all are vectors of numbers, else a mapping for each."""
    if type(rows[0]) is dict:
        return rows
    try:
        return np.frombuffer(bytearray().join(rows)).reshape(len(rows), -1)
    except TypeError:
        return [dict(enumerate(array("d", row) if type(row) is bytes else row)) for row in rows]
