"""From the user's labels, targets and sample weights to numbers."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np

from stream_ecos.errors import InputError

MAX_WEIGHT = 1e15
_INFINITE = math.inf, -math.inf


def is_label(value: Any) -> bool:
    """None, NaN, pandas' NA and an infinite target teach nothing."""
    return (
        value is not None and type(value).__name__ != "NAType" and value == value and value not in _INFINITE
    )


def are_learned(labels: Iterable[Any], weights: Iterable[float] | None) -> list[bool]:
    if weights is None:
        return list(map(is_label, labels))
    return [weight > 0 and is_label(label) for label, weight in zip(labels, weights, strict=True)]


def as_list(column: Any, what: str) -> list[Any]:
    """A list, series or 1-D array as Python values, with None for nulls."""
    if isinstance(column, list):
        return column
    if (
        getattr(column, "ndim", 1) != 1
        or isinstance(column, str | Mapping)
        or not isinstance(column, Iterable)
    ):
        raise InputError(
            f"expected {what} as a list, series or 1-D array, not a {type(column).__name__} of shape {np.shape(column)}"
        )
    if isinstance(column, np.ndarray):
        return column.tolist()
    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return list(column)
    values = series.to_list()
    for row in np.flatnonzero(series.is_null().to_numpy()):
        values[row] = None
    return values


def sample_weights(w: Any, rows: int) -> np.ndarray:
    if w is None:
        return np.ones(rows)
    try:
        weights = np.array(np.broadcast_to(np.asarray(w, np.float64), rows))
    except (TypeError, ValueError):
        raise InputError(f"expected one sample weight, or one for each of the {rows} rows") from None
    if not np.all((weights >= 0) & (weights <= MAX_WEIGHT)):
        raise InputError(f"sample weights must lie between 0 and {MAX_WEIGHT:g}")
    return weights


def label_delays(delays: Any, rows: int) -> np.ndarray | None:
    if delays is None:
        return None
    delays = np.asarray(delays)
    if delays.shape != (rows,) or delays.dtype.kind not in "iuf" or not np.all(delays >= 0):
        raise InputError(f"expected a delay of 0 or more for each of the {rows} rows")
    return np.minimum(delays, 2**53).astype(np.int64)


def regression_targets(targets: list[Any]) -> np.ndarray:
    """Targets as float64, with NaN for a row that has none."""
    for kind in set(map(type, targets)):
        if not issubclass(kind, numbers.Real | np.bool_ | type(None)):
            raise InputError(f"a regression target must be a number, not a {kind.__name__}")
    try:
        values = np.array(targets, np.float64)
    except OverflowError:
        raise InputError("a regression target is too large for a float") from None
    return np.where(np.isfinite(values), values, math.nan)


def to_json(name: Any) -> Any:
    """A label or feature name as JSON that `from_json` reads back with its type."""
    name = name.item() if isinstance(name, np.generic) else name
    if type(name) is tuple:
        return [to_json(part) for part in name]
    if name is None or type(name) in (str, int, bool) or (type(name) is float and math.isfinite(name)):
        return name
    raise InputError(
        f"cannot save {name!r}: labels and feature names must be strings, numbers, bools or tuples of them"
    )


def from_json(name: Any) -> Any:
    return tuple(map(from_json, name)) if isinstance(name, list) else name
