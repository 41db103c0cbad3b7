"""Checking rows, labels and ids, so that nothing later can trip over them."""

import math
import re
import struct
from array import array
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any

import msgspec
import numpy as np

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.stages import Message, Values

Row = bytes | list[float | str] | dict[str, float | str]
"""A vector of numbers (as float64), a vector with categories in it, or named values. NaN is missing."""
Label = str | int | float | bool
Id = str | int

MAX_TEXT = 1024
"""Characters in a label, an id, a feature's name or a category."""
LABEL_TYPES = {str: "text", int: "number", float: "number", bool: "boolean"}

_NUMBER = re.compile(r"\s*[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)\s*", re.I | re.A)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ONLY_FLOAT = frozenset([float])
_WHOLE = range(-(2**63), 2**63)


class Record(msgspec.Struct, gc=False):
    """A single record is a batch of one here. Without `rows`, it holds only late labels."""

    message: Message
    rows: Sequence[Row] = ()
    labels: Sequence[Label | None] = ()
    ids: Sequence[Id | None] = ()
    batch: bool = False
    width: int | None = None
    label_type: str | None = None


def is_text(value: Any) -> bool:
    return type(value) is str and len(value) <= MAX_TEXT and (value.isascii() or not _SURROGATE.search(value))


def read_vector(values: list[Any]) -> Row:
    try:
        return struct.pack(f"{len(values)}d", *values)
    except (struct.error, OverflowError):
        read = [_read_value(position, value) for position, value in enumerate(values)]
        return read if str in map(type, read) else read_vector(read)


def read_named(values: dict[Any, Any]) -> Row:
    try:
        "".join(values).encode()
    except (TypeError, UnicodeError):
        raise Rejection(Reason.BAD_FEATURE, "the names of features must be text") from None
    if _ONLY_FLOAT.issuperset(map(type, values.values())):
        return values
    try:
        return dict(zip(values, array("d", list(values.values())), strict=True))
    except (TypeError, OverflowError):
        return {name: _read_value(name, value) for name, value in values.items()}


def _read_value(name: str | int, value: Any) -> float | str:
    if type(value) is float:
        return value
    if value is None or value == "":
        return math.nan
    if isinstance(value, int):
        return float(value) if value.bit_length() < 1024 else math.nan
    if is_text(value):
        return float(value) if _NUMBER.fullmatch(value) else value
    raise Rejection(
        Reason.BAD_FEATURE,
        f"feature {brief(name)} is {brief(value)}: expected a number, a boolean, null or up to {MAX_TEXT} "
        "characters of text (records.ignore leaves a field out)",
    )


def read_label(label: Any) -> Label | None:
    kind = type(label)
    if is_text(label) or label is None or kind is bool:
        return label
    if (kind is int and label in _WHOLE) or (kind is float and math.isfinite(label)):
        return label
    raise Rejection(
        Reason.BAD_LABEL,
        f"the label is {brief(label)}: expected a finite number, a boolean or up to {MAX_TEXT} characters",
    )


def read_target(label: Any) -> Label | None:
    """A regressor's label."""
    if label is None:
        return None
    if isinstance(label, int | float) or (is_text(label) and _NUMBER.fullmatch(label)):
        return read_label(_read_value("label", label))
    raise Rejection(Reason.BAD_LABEL, f"the label is {brief(label)}: a regressor needs a number")


def read_id(id_: Any) -> Id | None:
    if id_ is None or is_text(id_) or (type(id_) is int and -(2**63) <= id_ < 2**64):
        return id_
    raise Rejection(
        Reason.BAD_ID, f"the id is {brief(id_)}: expected a whole number or up to {MAX_TEXT} characters"
    )


def width_of(row: Row) -> int | None:
    """The length of a vector; None for named values."""
    if isinstance(row, bytes):
        return len(row) // 8
    return len(row) if isinstance(row, list) else None


def for_learner(rows: list[Any]) -> Values:
    """One matrix if all are vectors of numbers, else a mapping for each."""
    try:
        return np.frombuffer(bytearray().join(rows)).reshape(len(rows), -1)
    except TypeError:
        return [
            row if isinstance(row, dict) else dict(enumerate(array("d", row) if type(row) is bytes else row))
            for row in rows
        ]
