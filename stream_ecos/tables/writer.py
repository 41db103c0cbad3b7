"""Writing columns as CSV, Parquet or JSON Lines, a part at a time."""

import csv
import functools
import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa

from stream_ecos.tables.errors import TableError
from stream_ecos.tables.spelling import LOOKS_NUMERIC

Part = dict[str, list[Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_parts(path: Path, parts: Iterable[Part]) -> int:
    """Returns the rows written. The file appears only when it is whole."""
    compression = fsspec.utils.infer_compression(path.name.lower())
    suffix = Path(path.stem if compression else path.name).suffix.lower()
    if suffix not in _WRITERS or compression == "zip":
        raise TableError(f"cannot write {path}: the name must end in .csv, .tsv, .parquet or .jsonl")
    sizes: list[int] = []

    def counted() -> Iterable[Part]:
        for part in parts:
            sizes.append(len(next(iter(part.values()))))
            yield part

    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as raw, fsspec.compression.compr[compression](raw, mode="wb") as file:
            _WRITERS[suffix](file, counted())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return sum(sizes)


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, default=str) if isinstance(value, bool | dict | list) else str(value)


def _cell(value: Any) -> str | None:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    text = _as_text(value)
    return (
        f"'{text}"
        if text and text.startswith(_FORMULA_STARTS) and not LOOKS_NUMERIC.fullmatch(text)
        else text
    )


def _write_csv(file: IO[bytes], parts: Iterable[Part], separator: str = ",") -> None:
    for number, part in enumerate(parts):
        rows = zip(*part.values(), strict=True)
        lines = csv.writer(text := io.StringIO(), delimiter=separator)
        lines.writerows(map(_cell, row) for row in (rows if number else chain([tuple(part)], rows)))
        file.write(text.getvalue().encode())


def _write_json(file: IO[bytes], parts: Iterable[Part]) -> None:
    for part in parts:
        rows = (dict(zip(part, row, strict=True)) for row in zip(*part.values(), strict=True))
        file.writelines(json.dumps(row, default=str).encode() + b"\n" for row in rows)


def _write_parquet(file: IO[bytes], parts: Iterable[Part]) -> None:
    """A column has the type that the first part shows. One of mixed types, or of objects, is text."""
    import pyarrow.parquet

    with ExitStack() as stack:
        writer = None
        for part in parts:
            if writer is None:
                schema = pa.schema({name: _type_of(column) for name, column in part.items()})
                writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, schema))
            texts = {
                field.name: list(map(_as_text, part[field.name]))
                for field in schema
                if field.type == pa.string()
            }
            try:
                writer.write_table(pa.table(part | texts, schema))
            except (pa.ArrowException, OverflowError) as error:
                raise TableError(
                    f"a column changes its type, which Parquet cannot hold; write CSV ({error})"
                ) from error


def _type_of(column: list[Any]) -> pa.DataType:
    try:
        kind = pa.array(column).type
    except (pa.ArrowException, OverflowError):
        return pa.string()
    return pa.string() if pa.types.is_nested(kind) or pa.types.is_null(kind) else kind


_WRITERS: dict[str, Callable[[IO[bytes], Iterable[Part]], None]] = {
    ".csv": _write_csv,
    ".tsv": functools.partial(_write_csv, separator="\t"),
    ".jsonl": _write_json,
    ".ndjson": _write_json,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
}
