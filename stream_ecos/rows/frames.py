"""Reading a frame by column, with its text left in Arrow's buffers."""

import functools
import unicodedata
from collections.abc import Container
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


class _NotColumnar(Exception):
    """A column holds values that must be taken one by one."""


def read_frame(rows: Any, ignored: Container[str]) -> Columns | Values | None:
    """None if `rows` is no frame."""
    found = _arrays(rows)
    if found is None:
        return None
    names = [spelled(name) for name in found[0]]
    if len(names) > MAX_VALUES:
        raise InputError(f"the frame has more than the limit of {MAX_VALUES:,} columns")
    if len(set(names)) < len(names):
        raise InputError("two of the frame's columns have the same name")
    if isinstance(found[1], np.ndarray):
        return Columns(tuple(names), found[1])
    kept = (pair for pair in zip(names, found[1], strict=True) if str(pair[0]) not in ignored)
    columns = {name: array for name, array in flattened(kept) if str(name) not in ignored}
    codes = {name for name, array in columns.items() if _is_dictionary(array)}
    try:
        return _by_column(columns, len(rows))._replace(codes=codes)
    except _NotColumnar:
        lists = [
            array.to_pylist() if isinstance(array, pa.Array) else list(array) for array in columns.values()
        ]
        dicts = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
        return scan(dicts, ignored)._replace(codes=codes)


def _arrays(rows: Any) -> tuple[list[Any], np.ndarray | list[Any]] | None:
    """The names, and a matrix of floats or an array for each column."""
    if nw.dependencies.is_pandas_dataframe(rows):
        if all(kind == np.float64 for kind in rows.dtypes.tolist()):
            return rows.columns.tolist(), rows.to_numpy(np.float64)
        return rows.columns.tolist(), [_from_pandas(column.array) for _, column in rows.items()]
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
    kind = (
        getattr(array.dtype, "numpy_dtype", None) if type(array).__name__ == "NumpyExtensionArray" else None
    )
    if kind is not None and kind.kind in "fiub":
        return np.asarray(array)
    if kind is not None and not set(map(type, array)) <= {str, type(None)}:
        return list(array)
    if type(array).__name__ == "Categorical" and array.categories.dtype.kind == "O":
        return pa.DictionaryArray.from_arrays(
            pa.array(array.codes, mask=array.codes < 0),
            pa.array(list(map(str, array.categories)), pa.string()),
        )
    try:
        return _whole(pa.array(array, from_pandas=True))
    except (pa.ArrowException, UnicodeError, TypeError):
        return list(array)


def _is_dictionary(array: Any) -> bool:
    return isinstance(array, pa.DictionaryArray)


def _by_column(columns: dict[Any, Any], count: int) -> Columns:
    numbers = np.full((len(columns), count), np.nan)
    texts, offsets, size, only_numbers = [], {}, 0, True
    for position, array in enumerate(columns.values()):
        array = _plain(array)
        if isinstance(array, np.ndarray):
            numbers[position] = array
            continue
        only_numbers = False
        if pa.types.is_timestamp(array.type):
            numbers[position] = _time_cells(array)
        else:
            text, starts = _utf8(array)
            texts.append(text)
            offsets[position], size = starts + size, size + len(text)
    text = np.concatenate([*texts, np.zeros(1, np.uint8)])
    return Columns(tuple(columns), numbers.T, text, offsets, (), only_numbers)


def _plain(array: Any) -> Any:
    """Numbers in NumPy, or Arrow's timestamps or large strings."""
    if isinstance(array, np.ndarray):
        return _plain(pa.array(array).cast(pa.large_string())) if _loses_digits(array) else array
    if isinstance(array, list):
        raise _NotColumnar
    kind = array.type
    if kind == pa.large_string() or pa.types.is_timestamp(kind):
        return array
    if _is_dictionary(array):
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


def _utf8(array: pa.Array, composed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A column's bytes, and where each row's start."""
    array = _filled(array, "")
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    text = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    if len(text) > MAX_TEXT_BYTES and np.diff(starts).max() > MAX_TEXT_BYTES:
        raise _NotColumnar
    if not composed and text.max(initial=0) >= _FIRST_COMBINING:
        cells = [unicodedata.normalize("NFC", cell) for cell in array.to_pylist()]
        return _utf8(pa.array(cells, pa.large_string()), composed=True)
    return text, starts - starts[0]
