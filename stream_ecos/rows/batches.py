"""From a batch in any form (dicts, vectors, an array, a frame) to values that the compiled reading takes."""

import functools
import itertools
from array import array as packed
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.rows.kernels.layout import VALUE
from stream_ecos.rows.kernels.place import compiled
from stream_ecos.rows.limits import MAX_VALUES
from stream_ecos.rows.nesting import flatten, spelled

_EXPECTED = "expected a frame, a 2-D array or a list of dicts"
_NO_VALUES, _ONE_START, _NO_TEXT = np.zeros(0, VALUE), np.zeros(2, np.int64), np.zeros(1, np.uint8)


class Row(NamedTuple):
    """One row of `Values`."""

    values: np.ndarray
    names: Iterable[Any]
    text: np.ndarray
    codes: Collection[Any] = ()


class Values(NamedTuple):
    """Rows that are ready to be read. Row i has the values from `starts[i]` to `starts[i + 1]`."""

    values: np.ndarray
    starts: np.ndarray
    text: np.ndarray
    names: Callable[[int], Iterable[Any]]
    """A row's names, in the order of its values."""
    codes: Collection[Any] = ()
    """The names whose numbers are categories."""

    def row(self, i: int) -> Row:
        return Row(self.values[self.starts[i] : self.starts[i + 1]], self.names(i), self.text, self.codes)


class Columns(NamedTuple):
    """A table. Each value is in `numbers`, which may hold time cells, or if it has a size, in `text`."""

    names: tuple[Any, ...]
    numbers: np.ndarray
    text: np.ndarray = _NO_TEXT
    texts: Sequence[int] = ()
    """The columns of text."""
    offsets: np.ndarray = _NO_TEXT
    """By row and column of text, where it begins. A further row holds the ends."""
    codes: Collection[Any] = ()
    only_numbers: bool = True

    def values(self, start: int, stop: int) -> Values:
        values = np.zeros((stop - start, len(self.names)), VALUE)
        values["name"], values["cell"] = hash_names(self.names), self.numbers[start:stop]
        if self.texts:
            offsets = self.offsets[start : stop + 1]
            values["start"][:, self.texts], values["size"][:, self.texts] = (
                offsets[:-1],
                offsets[1:] - offsets[:-1],
            )
        starts = np.arange(stop - start + 1) * len(self.names)
        return Values(values.reshape(-1), starts, self.text, lambda row: self.names, self.codes)


def count_rows(rows: Any) -> int:
    if isinstance(rows, Mapping | str) or not hasattr(rows, "__len__") or hasattr(rows, "toarray"):
        raise InputError(f"{_EXPECTED}, not a {type(rows).__name__}")
    return len(rows)


def check_row(x: Any, ignored: Container[str] = ()) -> None:
    """Raise the `InputError` with which a reading would refuse this row."""
    rows = [x]
    if compiled()[0](id(rows), False, _NO_VALUES, _ONE_START, _NO_TEXT)[0] < 0:
        flatten(x, ignored)


def scan(rows: Sequence[Any], ignored: Container[str] = ()) -> Values:
    """The values of a list of dicts. This is where a row is refused."""
    rows, flattened = list(rows), False
    starts = np.zeros(len(rows) + 1, np.int64)
    count = min(len(rows[0]) if rows and type(rows[0]) is dict else 0, 1024) * len(rows)
    size = 16 * count
    while True:
        values, text = np.empty(count, VALUE), np.empty(size + 1, np.uint8)
        count, size = compiled()[0](id(rows), flattened, values, starts, text)
        if count < 0:
            assert not flattened
            rows, flattened = [flatten(row, ignored) for row in rows], True
            count, size = sum(map(len, rows)), len(text)
        elif count <= len(values) and size < len(text):
            return Values(values, starts, text, rows.__getitem__)


@functools.lru_cache(maxsize=16)
def hash_names(names: tuple[Any, ...]) -> np.ndarray:
    unique = dict.fromkeys(map(spelled, names))
    hashes = dict(zip(unique, scan([unique]).values["name"].tolist(), strict=False))
    return np.array([hashes[spelled(name)] for name in names], np.int64)


def prepare(rows: Any, ignored: Container[str]) -> Columns | Values:
    """Check a batch, and bring it into one of two forms."""
    if isinstance(rows, list | tuple):
        if not rows or (isinstance(rows[0], Mapping) and all(map(isinstance, rows, itertools.repeat(dict)))):
            return scan(rows, ignored)
        if any(isinstance(row, Mapping | bytes) for row in rows):
            return scan([_named(row) for row in rows], ignored)
    elif not isinstance(rows, np.ndarray):
        from stream_ecos.rows.frames import read_frame

        if (frame := read_frame(rows, ignored)) is not None:
            return frame
    return _read_array(rows, ignored)


def _named(row: Any) -> Any:
    if isinstance(row, bytes):
        row = np.frombuffer(row, count=len(row) // 8)
    if isinstance(row, np.ndarray) and row.ndim == 1:
        row = row[: MAX_VALUES + 1].tolist()
    return dict(enumerate(row[: MAX_VALUES + 1])) if isinstance(row, list | tuple) else row


@functools.lru_cache(maxsize=16)
def _indices(width: int) -> tuple[int, ...]:
    return tuple(range(width))


def _read_array(rows: Any, ignored: Container[str]) -> Columns | Values:
    if isinstance(rows, list | tuple) and all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        if len({np.size(row) if isinstance(row, np.ndarray) else len(row) for row in rows}) > 1:
            raise InputError(f"the rows differ in length: {_EXPECTED}")
        if type(rows[0]) is list and set(map(type, rows[0])) == {float} and len(rows[0]) <= MAX_VALUES:
            with suppress(TypeError, OverflowError):
                numbers = np.frombuffer(packed("d", list(itertools.chain.from_iterable(rows))))
                return Columns(_indices(len(rows[0])), numbers.reshape(len(rows), -1))
        return scan([_named(row) for row in rows], ignored)
    array = np.asanyarray(rows, object if isinstance(rows, list | tuple) else None)
    if array.ndim != 2:
        raise InputError(f"{_EXPECTED}, not a {type(rows).__name__} of shape {array.shape}")
    if array.dtype.kind not in "fiub" or array.shape[1] > MAX_VALUES:
        return scan([dict(enumerate(row[: MAX_VALUES + 1])) for row in array], ignored)
    numbers = array.astype(np.float64, copy=False)
    return Columns(
        _indices(array.shape[1]),
        numbers if type(numbers) is np.ndarray else np.asarray(np.ma.filled(numbers, np.nan)),
    )
