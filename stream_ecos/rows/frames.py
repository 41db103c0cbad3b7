"""Reading a frame by column, with its text left in Arrow's buffers."""

import functools
import unicodedata
from collections.abc import Container
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_ecos.errors import InputError
from stream_ecos.rows.arrow import flattened
from stream_ecos.rows.batches import Columns, Values, scan
from stream_ecos.rows.cells import TIME_TAG, TIME_ZERO
from stream_ecos.rows.limits import EXACT_INTEGERS, MAX_TEXT_BYTES, MAX_VALUES
from stream_ecos.rows.nesting import spelled

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FIRST_COMBINING = 0xCC
_FLOAT = np.dtype(np.float64)
_NESTED = (pa.StructArray, pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


class _NotColumnar(Exception):
    """A column holds values that must be taken one by one."""


def read_frame(rows: Any, ignored: Container[str]) -> Columns | Values | None:
    """None if `rows` is no frame."""
    found = _arrays(rows)
    if found is None:
        return None
    names = _checked(*found[0])
    if isinstance(found[1], np.ndarray):
        return Columns(names, found[1])
    columns = dict(zip(names, found[1], strict=True))
    if ignored or any(map(isinstance, found[1], repeat(_NESTED))):
        kept = (pair for pair in columns.items() if str(pair[0]) not in ignored)
        columns = {name: array for name, array in flattened(kept) if str(name) not in ignored}
    codes = {name for name, array in columns.items() if type(array) is pa.DictionaryArray}
    try:
        return _by_column(columns, len(rows))._replace(codes=codes)
    except _NotColumnar:
        lists = [
            array.to_pylist() if isinstance(array, pa.Array) else list(array) for array in columns.values()
        ]
        dicts = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
        return scan(dicts, ignored)._replace(codes=codes)


@functools.lru_cache(maxsize=16, typed=True)
def _checked(*names: Any) -> tuple[Any, ...]:
    if len(names) > MAX_VALUES:
        raise InputError(f"the frame has more than the limit of {MAX_VALUES:,} columns")
    if len(set(names)) < len(names):
        raise InputError("two of the frame's columns have the same name")
    return tuple(map(spelled, names))


def _arrays(rows: Any) -> tuple[list[Any], np.ndarray | list[Any]] | None:
    """The names, and a matrix of floats or an array for each column."""
    if nw.dependencies.is_pandas_dataframe(rows):
        # A Series costs more to make than a hundred rows to read, so pandas' own iterator is used if it is there.
        arrays = getattr(rows, "_iter_column_arrays", lambda: (column.values for _, column in rows.items()))()
        first = next(arrays, None)
        if getattr(first, "dtype", None) == _FLOAT and set(rows.dtypes.tolist()) == {_FLOAT}:
            return rows.columns.tolist(), rows.to_numpy(np.float64)
        return rows.columns.tolist(), [] if first is None else list(map(_from_pandas, chain([first], arrays)))
    if not isinstance(rows, pa.Table | pa.RecordBatch):
        frame = nw.from_native(rows, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return None
        if all(kind.is_float() for kind in frame.schema.values()) and frame.columns:
            return frame.columns, frame.to_numpy().astype(np.float64, copy=False)
        rows = frame.to_arrow()
    return rows.column_names, [_whole(column) for column in rows.columns]


def _whole(array: Any) -> Any:
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def _from_pandas(array: Any) -> Any:
    if type(array) is np.ndarray:
        if array.dtype.kind in "fiub":
            return array
        if array.dtype.kind == "O":
            with suppress(pa.ArrowException, UnicodeError):
                if set(map(type, array)) <= {str, float, type(None)}:
                    return pa.array(array, pa.large_string(), from_pandas=True)
            return array.tolist()
    if type(array).__name__ == "Categorical" and array.categories.dtype.kind == "O":
        return pa.DictionaryArray.from_arrays(
            pa.array(array.codes, mask=array.codes < 0),
            pa.array(list(map(str, array.categories)), pa.string()),
        )
    try:
        column = _whole(
            array.__arrow_array__()
            if hasattr(array, "__arrow_array__")
            else pa.array(array, from_pandas=True)
        )
        return list(array) if isinstance(column, pa.ExtensionArray) else column
    except (pa.ArrowException, UnicodeError, TypeError):
        return list(array)


def _by_column(columns: dict[Any, Any], count: int, exact: bool = False) -> Columns:
    """Only if `exact` are long integers kept whole and accents composed. That is done when the values need it."""
    numbers = np.full((len(columns), count), np.nan)
    places, texts, starts, shifts, size, only_numbers, integers = [], [], [], [], 0, True, []
    for place, given in enumerate(columns.values()):
        array = given if type(given) is np.ndarray else _plain(given)
        if type(array) is np.ndarray and not (exact and _loses_digits(array)):
            numbers[place] = array
            integers += [place] * (array.dtype.kind in "iu")
            continue
        only_numbers = False
        if type(array) is pa.TimestampArray:
            numbers[place] = _time_cells(array)
            continue
        text, offsets = _utf8(_composed(array) if exact else array)
        places.append(place)
        texts.append(text)
        starts.append(offsets)
        shifts.append(size - int(offsets[0]))
        size += len(text)
    text = np.frombuffer(bytearray().join([*texts, b"\0"]), np.uint8)
    if not exact and (
        text.max() >= _FIRST_COMBINING or np.abs(numbers[integers]).max(initial=0) >= EXACT_INTEGERS
    ):
        return _by_column(columns, count, exact=True)
    offsets = np.array(starts, np.int64).T + shifts if places else np.zeros(0)
    if size > MAX_TEXT_BYTES and np.diff(offsets, axis=0).max() > MAX_TEXT_BYTES:
        raise _NotColumnar
    return Columns(tuple(columns), numbers.T, text, places, offsets, (), only_numbers)


def _plain(array: Any) -> Any:
    """Numbers in NumPy, or Arrow's timestamps or large strings."""
    if type(array) is pa.LargeStringArray or type(array) is pa.TimestampArray:
        return array
    if isinstance(array, list):
        raise _NotColumnar
    kind = array.type
    if (pa.types.is_floating(kind) or pa.types.is_integer(kind)) and not array.null_count:
        return array.to_numpy()
    if type(array) is pa.DictionaryArray:
        return _plain(array.dictionary.cast(_decoded(kind.value_type)).take(array.indices))
    if pa.types.is_integer(kind) and _loses_digits(_filled(array, 0).to_numpy()):
        return array.cast(pa.large_string())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind in (pa.bool_(), pa.null()):
        return array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if pa.types.is_date(kind):
        return array.cast(pa.timestamp("ms"))
    if pa.types.is_duration(kind):
        return array.cast(pa.int64()).to_numpy(zero_copy_only=False) / _TICKS_A_SECOND[kind.unit]
    if pa.types.is_decimal(kind):
        return _plain(array.cast(pa.string()).cast(pa.float64()))
    if _decoded(kind) == pa.large_string():
        return array.cast(pa.large_string())
    raise _NotColumnar


@functools.cache
def _decoded(kind: pa.DataType) -> pa.DataType:
    return pa.large_string() if kind in (pa.string(), pa.string_view()) else kind


def _filled(array: pa.Array, filler: Any) -> pa.Array:
    return pc.fill_null(array, filler) if array.null_count else array


def _loses_digits(array: np.ndarray) -> bool:
    wide = array.dtype.kind in "iu" and array.itemsize == 8 and len(array)
    return bool(wide and (array.max() >= EXACT_INTEGERS or array.min() <= -EXACT_INTEGERS))


def _time_cells(array: pa.Array) -> np.ndarray:
    ticks, rate = _filled(array.cast(pa.int64()), 0).to_numpy(), _TICKS_A_SECOND[array.type.unit]
    milliseconds = np.clip(ticks, -TIME_ZERO, TIME_ZERO) * 1000 if rate == 1 else ticks // (rate // 1000)
    present = array.is_valid().to_numpy(zero_copy_only=False) & (np.abs(milliseconds) < TIME_ZERO)
    return np.where(present, (milliseconds + TIME_ZERO | TIME_TAG).view(np.float64), np.nan)


def _composed(array: Any) -> pa.Array:
    if isinstance(array, np.ndarray):
        return pa.array(array).cast(pa.large_string())
    if np.frombuffer(_utf8(array)[0], np.uint8).max(initial=0) < _FIRST_COMBINING:
        return array
    return pa.array(
        [cell and unicodedata.normalize("NFC", cell) for cell in array.to_pylist()], pa.large_string()
    )


def _utf8(array: pa.Array) -> tuple[Any, np.ndarray]:
    """A column's bytes, and where each row's start in the buffer that they are cut from."""
    array = _filled(array, "")
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return memoryview(data or b"")[starts[0] : starts[-1]], starts
