"""From any row to a flat dict of numbers, text and None, which is all that the compiled reading takes."""

import base64
import datetime
import decimal
import enum
import functools
import math
import numbers
import unicodedata
import uuid
from collections.abc import Container, Hashable, Iterable, Mapping
from reprlib import repr as brief
from typing import Any

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.rows.limits import EXACT_INTEGERS, MAX_DEPTH, MAX_NAME, MAX_TEXT_BYTES, MAX_VALUES

SPARK_VECTOR = {"type", "size", "indices", "values"}
_SEQUENCES = (list, tuple, set, frozenset, np.ndarray)
_FLOATS = frozenset([float])


class WordSet(bytes):
    """A list of words as one value: each word once, in order, ending in a zero byte."""

    def words(self) -> list[str]:
        return self.decode().split("\0")[:-1]

    def __repr__(self) -> str:
        return repr(self.words())


class Spelled(str):
    """The text of a name that is neither text nor an index, such as a tuple."""

    original: Hashable


def spelled(name: Any) -> str | int:
    """A name as the compiled reading takes it. Names with the same text are the same name."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, int) and 0 <= name < 2**63:
        return name
    if isinstance(name, str):
        text = name if name.isascii() else name.encode(errors="backslashreplace").decode()
    else:
        text = Spelled(name)
        text.original = name
    if len(text) > MAX_NAME:
        raise InputError(f"the name {brief(text)} is longer than the limit of {MAX_NAME:,} characters")
    return text


def flatten(x: Any, ignored: Container[str] = ()) -> dict[Any, Any]:
    """The row's values by dotted name, without those that are `ignored`.

    >>> flatten({"order": {"at": datetime.date(2026, 1, 19)}, "pos": [42.4, 1], "tags": ["b", "a"]})
    {'order.at': '2026-01-19', 'pos.0': 42.4, 'pos.1': 1, 'tags': ['a', 'b']}
    """
    if not isinstance(x, Mapping):
        raise InputError(f"expected one row as a dict of feature name to value, not a {type(x).__name__}")
    flat: dict[Any, Any] = {}
    _add_all(flat, None, x.items(), ignored, 1, [MAX_VALUES - len(x)])
    return flat


def _add_all(
    flat: dict[Any, Any],
    parent: str | int | None,
    items: Iterable[tuple[Any, Any]],
    ignored: Container[str],
    depth: int,
    allowance: list[int],
) -> None:
    """Objects and lists are paid for from the `allowance` before they are opened."""
    if allowance[0] < 0:
        raise InputError(f"the row has more than the limit of {MAX_VALUES:,} values")
    if depth > MAX_DEPTH:
        raise InputError(f"feature {brief(parent)} is nested deeper than the limit of {MAX_DEPTH} levels")
    for key, value in items:
        name = key if parent is None else f"{parent}.{key}"
        if not (type(name) is str and name.isascii() and len(name) <= MAX_NAME):
            name = spelled(name)
        if ignored and str(name) in ignored:
            continue
        kind = type(value)
        if kind is float or value is None or (kind is int and -EXACT_INTEGERS < value < EXACT_INTEGERS):
            flat[name] = value
        elif kind is str:
            flat[name] = _text(name, value)
        elif kind is dict or isinstance(value, Mapping):
            if len(value) == len(SPARK_VECTOR) and value.keys() == SPARK_VECTOR:
                raise InputError(
                    f"feature {name!r} is one of Spark's vectors; turn it into a list with vector_to_array"
                )
            allowance[0] -= len(value)
            _add_all(flat, name, value.items(), ignored, depth + 1, allowance)
        elif isinstance(value, _SEQUENCES) and getattr(value, "ndim", None) != 0:
            allowance[0] -= len(value)
            if isinstance(value, np.ndarray) and allowance[0] >= 0:
                value = value.tolist() if value.ndim == 1 and value.dtype.kind not in "mM" else list(value)
            if allowance[0] >= 0 and not isinstance(value, list | tuple):
                flat[name] = _word_set(name, map(str, value))
            elif allowance[0] >= 0 and _FLOATS.issuperset(map(type, value)) and not ignored:
                flat.update(zip(_positions(name, len(value)), value, strict=True))
            elif allowance[0] >= 0 and _are_words(value):
                flat[name] = _word_set(name, filter(None, value))
            else:
                _add_all(flat, name, enumerate(value), ignored, depth + 1, allowance)
        else:
            flat[name] = _scalar(name, value)


@functools.lru_cache(maxsize=8)
def _positions(name: str | int, count: int) -> list[str | int]:
    return [spelled(f"{name}.{i}") for i in range(count)]


def _are_words(items: list[Any] | tuple[Any, ...]) -> bool:
    return all(item is None or isinstance(item, str) for item in items) and any(items)


def _word_set(name: Hashable, words: Iterable[str]) -> WordSet:
    return WordSet(_text(name, "".join(word + "\0" for word in sorted(set(words)))).encode())


def _text(name: Hashable, text: str) -> str:
    """An accent is the same however it is stored."""
    size = len(text)
    if not text.isascii() and size <= MAX_TEXT_BYTES:
        text = unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())
        size = len(text.encode())
    if size > MAX_TEXT_BYTES:
        raise InputError(f"feature {name!r} is longer than the limit of {MAX_TEXT_BYTES:,} bytes")
    return text


def _scalar(name: Hashable, value: Any) -> float | str | WordSet | None:
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value.astype("datetime64[ms]"))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return (
            value.total_seconds() if isinstance(value, datetime.timedelta) else value / np.timedelta64(1, "s")
        )
    if isinstance(value, enum.Enum):
        return _scalar(name, value.value if isinstance(value.value, str | int) else value.name)
    if isinstance(value, np.ndarray):
        return _scalar(name, value[()])
    if isinstance(value, numbers.Integral | np.bool_):
        whole = int(value)
        return whole if abs(whole) < EXACT_INTEGERS else str(whole) if whole.bit_length() < 1024 else None
    if isinstance(value, numbers.Real | decimal.Decimal):
        try:
            return float(value)
        except (OverflowError, ValueError):
            return math.nan
    if isinstance(value, WordSet):
        return value
    if isinstance(value, bytes | bytearray):
        return _text(name, base64.b64encode(value[: MAX_TEXT_BYTES + 1]).decode())
    if isinstance(value, str | uuid.UUID) or type(value).__name__ in ("Interval", "Period"):
        return _text(name, str(value))
    raise InputError(
        f"feature {name!r} is a {type(value).__name__}: expected a number, bool, text, time, list, dict or None"
    )
