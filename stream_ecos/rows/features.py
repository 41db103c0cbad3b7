"""From the user's rows (dicts, frames, arrays) to numbered float64 columns."""

import datetime
import decimal
import functools
import math
import numbers
import operator
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.rows.cells import CATEGORY_TAG, FORMAT_1_MARK, HUGE, SHORT_CODE, category_code, present

MAX_FEATURES = 20_000
_SHOWN_TEXT = 200  # characters of a category that are kept for explanations


@dataclass(slots=True)
class Additions:
    """What rows about to be learned would add. Nothing changes until `Features.accept` is given it."""

    names: dict[Hashable, int] = field(default_factory=dict)
    texts: set[str] = field(default_factory=set)


def _order(name: Hashable) -> tuple[int, Any]:
    """Features that arrive together are sorted, so that the order of keys and columns changes nothing."""
    if type(name) is str:
        return 1, name
    return (0, name) if type(name) is int or isinstance(name, numbers.Integral) else (1, str(name))


def _number(name: Hashable, value: Any, texts: set[str] | None) -> float:
    """A raw value for the network. Categories are noted in `texts`."""
    if isinstance(value, float):
        return value
    if isinstance(value, str):
        if texts is not None:
            texts.add(value)
        code = category_code(value.encode(errors="replace").decode()) & SHORT_CODE
        return struct.unpack("d", struct.pack("q", CATEGORY_TAG | FORMAT_1_MARK | code))[0]
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return math.nan
    if isinstance(value, int | np.bool_ | numbers.Real | decimal.Decimal):
        try:
            return float(value)
        except OverflowError:
            return math.nan
    if isinstance(value, datetime.datetime):
        return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).timestamp()
    if isinstance(value, datetime.date):
        return (value - datetime.date(1970, 1, 1)).total_seconds()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    raise InputError(
        f"feature {name!r} is a {type(value).__name__}: expected a number, bool, string, time or None"
    )


def plain_row(x: Mapping[Any, Any]) -> dict[Any, float | str]:
    """The same row to any model, with only floats and strings as values."""
    return {name: value if type(value) in (float, str) else _plain(name, value) for name, value in x.items()}


def _plain(name: Hashable, value: Any) -> float | str:
    return str(value) if isinstance(value, str) else float(_number(name, value, None))


def _block(rows: Any, texts: set[str]) -> tuple[np.ndarray, list[Hashable]]:
    """A frame or 2-D array as raw values, with its column names."""
    frame = (
        None
        if isinstance(rows, np.ndarray | list)
        else nw.from_native(rows, eager_only=True, pass_through=True)
    )
    if isinstance(frame, nw.DataFrame):
        names: list[Hashable] = list(frame.columns)
        if all(kind.is_numeric() and kind != nw.Decimal for kind in frame.schema.values()) and names:
            cells = frame.to_numpy()
            if cells.dtype != object:
                return cells.astype(np.float64, copy=False), names
        block = np.empty((len(frame), len(names)))
        for i, column in enumerate(frame.iter_columns()):
            if column.dtype.is_numeric() or column.dtype == nw.Boolean:
                block[:, i] = column.cast(nw.Float64).to_numpy()
            else:
                block[:, i] = [_number(column.name, value, texts) for value in column.to_list()]
        return block, names
    try:
        cells = np.asarray(rows)
    except ValueError:
        raise InputError(
            "the rows differ in length: expected a frame, a 2-D array or a list of dicts"
        ) from None
    if cells.ndim != 2:
        raise InputError(
            f"expected a frame, a 2-D array or a list of dicts, not a {type(rows).__name__} of shape {cells.shape}"
        )
    if cells.dtype.kind not in "fiub":
        values = [
            [_number(i, value, texts) for i, value in enumerate(row)] for row in np.asarray(rows, object)
        ]
        cells = np.array(values).reshape(cells.shape)
    return cells.astype(np.float64, copy=False), list(range(cells.shape[1]))


def _look_ups(*names: Hashable) -> tuple[list[Hashable], dict[Hashable, int], bool, Callable[[Any], Any]]:
    """The names, their positions, whether those are the same, and a getter of a dict's values. Change none."""
    pick = operator.itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]
    numbered = all(map(operator.eq, names, range(len(names))))
    return list(names), dict(zip(names, range(MAX_FEATURES), strict=False)), numbered, pick


# With a model for each key, thousands start with the same names.
_shared_look_ups = functools.lru_cache(maxsize=8, typed=True)(_look_ups)


class Features:
    """The features that a model has learned, numbered in the order in which they first had a value."""

    def __init__(self, names: Iterable[Hashable] = (), texts: Mapping[int, str] | None = None) -> None:
        self.names: list[Hashable] = []
        self.texts = dict(texts or {})
        """The text of categories, by code."""
        self.pick: Callable[[Any], Sequence[Any]]
        """A dict's values in the order of `names`, or `KeyError`."""
        self._extend(names)

    def _extend(self, new: Iterable[Hashable]) -> None:
        plain = [name.item() if isinstance(name, np.generic) else name for name in new]
        look_ups = _look_ups if self.names else _shared_look_ups
        self.names, self._index, self._numbered, self.pick = look_ups(*self.names, *plain)

    def accept(self, additions: Additions) -> None:
        if additions.names:
            self._extend(list(additions.names))
        for text in additions.texts:
            self.texts[category_code(text.encode(errors="replace").decode()) & SHORT_CODE] = (
                text[:_SHOWN_TEXT].encode(errors="replace").decode()
            )

    def familiar(self, row: Any) -> list[float] | None:
        """The values of a row of a float array whose columns are just these features; otherwise None."""
        fits = type(row) is np.ndarray and row.dtype.kind == "f" and row.shape == (len(self.names),)
        return row.tolist() if fits and self._numbered else None

    def _number_new(self, names: Iterable[Hashable], additions: Additions) -> None:
        for position, name in enumerate(names, len(self.names) + len(additions.names)):
            if position >= MAX_FEATURES:
                raise InputError(
                    f"feature {name!r} would be one more than the limit of {MAX_FEATURES:,} features"
                )
            additions.names[name] = position

    def read(self, x: Any, additions: Additions, learning: bool) -> list[float]:
        """One row's raw values. Unknown features are ignored, or if it is for `learning`, put in `additions`."""
        if not isinstance(x, Mapping):
            raise InputError(f"expected one row as a dict of feature name to value, not a {type(x).__name__}")
        values = [math.nan] * (len(self.names) + len(additions.names))
        texts, index, new = additions.texts if learning else None, self._index, {}
        for name, value in x.items():
            number = value if type(value) is float else _number(name, value, texts)
            position = index.get(name)
            if position is None:
                position = additions.names.get(name)
            if position is not None:
                values[position] = number
            elif learning and (abs(number) < HUGE or isinstance(value, str)):
                new[name] = number
        if new:
            names = sorted(new, key=_order)
            self._number_new(names, additions)
            values += [new[name] for name in names]
        return values

    def matrix(self, rows: Any, learning: np.ndarray | None = None) -> tuple[np.ndarray, Additions]:
        """Raw values for a batch. `learning` marks the rows that will be learned, and so may bring features."""
        additions = Additions()
        if learning is not None and len(learning) != count_rows(rows):
            raise InputError(f"got {count_rows(rows)} rows and {len(learning)} labels")
        if isinstance(rows, list | tuple) and (not rows or isinstance(rows[0], Mapping)):
            return self._stack(rows, learning, additions), additions
        block, columns = _block(rows, additions.texts)
        if columns == self.names:
            return block, additions
        source = {name: i for i, name in enumerate(columns)}
        new = [name for name in columns if name not in self._index]
        if learning is None or not learning.any():
            additions.texts.clear()
        elif new:
            shown = present(block if len(new) == len(columns) else block[:, [source[n] for n in new]])
            shown &= learning[:, None]
            first = dict(zip(new, np.where(shown.any(0), shown.argmax(0), -1).tolist(), strict=True))
            ordered = sorted([name for name in new if first[name] >= 0], key=_order)
            self._number_new(sorted(ordered, key=first.__getitem__), additions)
        positions = np.array([source.get(name, -1) for name in (*self.names, *additions.names)], np.int64)
        if np.array_equal(positions, np.arange(len(columns))):
            return block, additions
        values = block[:, positions] if columns else np.empty((len(block), len(positions)))
        values[:, positions < 0] = math.nan
        return values, additions

    def _stack(self, rows: Sequence[Any], learning: np.ndarray | None, additions: Additions) -> np.ndarray:
        width, pick = len(self.names), self.pick
        pack, packed = struct.Struct(f"{width}d").pack, []
        for i, x in enumerate(rows):
            if type(x) is dict and len(x) == width:
                try:
                    packed.append(pack(*pick(x)))
                    continue
                except (KeyError, struct.error):
                    pass
            values = self.read(x, additions, learning is not None and learning[i])
            packed.append(struct.pack(f"{len(values)}d", *values))
        if additions.names:
            width += len(additions.names)
            packed = [row + struct.pack("d", math.nan) * (width - len(row) // 8) for row in packed]
        return np.frombuffer(bytearray().join(packed)).reshape(len(rows), width)

    def check_fits(self, rows: Any) -> None:
        """Refuse an array or frame that cannot be meant for these features, since all would look missing."""
        if not self.names:
            return
        if isinstance(rows, np.ndarray):
            if rows.ndim == 2 and not all(type(name) is int and name < rows.shape[1] for name in self.names):
                raise InputError(
                    f"the array's {rows.shape[1]} columns do not cover the model's {len(self.names)} features "
                    f"({self.names[0]!r} to {self.names[-1]!r}): pass a frame or dicts, or NaN for what is missing"
                )
        elif hasattr(rows, "columns") and self._index.keys().isdisjoint(nw.from_native(rows).columns):
            raise InputError(f"the frame has none of the model's features, such as {self.names[0]!r}")


def count_rows(rows: Any) -> int:
    if isinstance(rows, Mapping | str) or not hasattr(rows, "__len__") or hasattr(rows, "toarray"):
        raise InputError(f"expected a frame, a 2-D array or a list of dicts, not a {type(rows).__name__}")
    return len(rows)
