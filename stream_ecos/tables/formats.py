"""From a path to blocks of rows: its compression and its format."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa

from stream_ecos.rows.arrow import flattened
from stream_ecos.tables.blocks import Block, Columns
from stream_ecos.tables.delimited import Delimited
from stream_ecos.tables.errors import TableError, listed
from stream_ecos.tables.records import read_arff, read_json
from stream_ecos.tables.spelling import Spelling, typed

_PARQUET, _JSON = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
_FOREIGN = {
    "a spreadsheet": ".xlsx .xlsm .xlsb .xls .ods .numbers",
    "in libsvm's format": ".svm .libsvm .svmlight",
    "in a format that is not read": ".avro .orc .feather .arrow .npy .npz .pkl .pickle .h5 .mat .xml .rds .sav .dta",
}
_LIBSVM = re.compile(rb"[-+.\d]+( +(qid|\d+):[-+.\deE]+)+ *[\r\n]")
_PART_VALUES = 1 << 20


@dataclass
class Source:
    """An open file. Its notes and kinds grow as its blocks are read."""

    blocks: Iterator[Block] = field(init=False)
    notes: list[str] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    index: list[str] = field(default_factory=list)
    """The columns that hold a data frame's index."""
    spelling: Spelling | None = None
    """Of CSV, whose cells are all text."""
    label_is_last: bool = False


def open_source(path: Path, landmark: str, dropped: set[str], stack: ExitStack) -> Source:
    """`landmark` is a column's name, which marks the header of a CSV file. `dropped` fields may hold anything."""
    source = Source()
    if path.is_dir():
        source.blocks = _read_folder(path, source)
        return source
    name, file = _unpacked(path, stack)
    suffix = Path(name).suffix.lower()
    if suffix in _PARQUET:
        source.blocks = _read_parquet(file, source)
        return source
    buffered = io.BufferedReader(file, 1 << 16)
    start = buffered.peek().removeprefix(b"\xef\xbb\xbf").lstrip()
    for what, suffixes in _FOREIGN.items():
        if suffix in suffixes.split() or (".svm" in suffixes and _LIBSVM.match(start)):
            raise TableError(f"it is {what} ({suffix or name}); save it as CSV or Parquet")
    if not start:
        raise TableError("it is empty")
    if suffix == ".arff":
        source.blocks, source.label_is_last = (
            read_arff(io.TextIOWrapper(buffered, "utf-8-sig"), source.kinds),
            True,
        )
    elif suffix in _JSON or start.startswith(b'{"'):
        source.blocks = read_json(io.TextIOWrapper(buffered, "utf-8-sig"), dropped)
    else:
        delimited = Delimited(io.TextIOWrapper(buffered, "utf-8-sig", newline=""), landmark, source.notes)
        source.blocks, source.index = map(Columns, delimited.parts()), [""]
        source.spelling = Spelling(delimited.layout.separator, source.notes)
    return source


def _unpacked(path: Path, stack: ExitStack) -> tuple[str, Any]:
    """The name and contents of the file, or of the one that it holds compressed."""
    compression = fsspec.utils.infer_compression(path.name.lower())
    file = stack.enter_context(path.open("rb"))
    if compression == "zip":
        archive = stack.enter_context(zipfile.ZipFile(file))
        names = [n for n in archive.namelist() if not n.endswith("/") and Path(n).name[:1] != "."]
        if len(names) != 1:
            raise TableError(f"it holds {listed(names) or 'no file'}; unpack it, and name one file")
        return names[0], archive.open(names[0])
    return path.stem if compression else path.name, fsspec.compression.compr[compression](file, mode="rb")


def _read_parquet(file: IO[bytes], source: Source, shared: dict[str, str] | None = None) -> Iterator[Block]:
    """`shared` holds further columns, each with one value."""
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    saved = parquet.schema_arrow.pandas_metadata or {}
    source.index = [name for name in saved.get("index_columns", ()) if isinstance(name, str)]
    coded = {
        column["field_name"] for column in saved.get("columns", ()) if column["pandas_type"] == "categorical"
    }
    for batch in parquet.iter_batches(
        min(8192, 1 + _PART_VALUES // (len(parquet.schema) or 1)), use_threads=False
    ):
        columns = flattened(zip(batch.column_names, batch.columns, strict=True))
        for name, column in columns:
            if name in coded and pa.types.is_floating(
                typed(pa.chunked_array([column.cast(pa.string())])).type
            ):
                source.kinds[name] = "category"
        columns += [(name, pa.repeat(value, len(batch))) for name, value in (shared or {}).items()]
        yield Columns(pa.table([column for _, column in columns], [name for name, _ in columns]))


def _read_folder(folder: Path, source: Source) -> Iterator[Block]:
    """The parts in the order of their numbers. A subfolder called `name=value` gives a column."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in _PARQUET]
    paths = [
        path
        for path in paths
        if not any(part[0] in "._" for part in path.parts) and (folder / path).is_file()
    ]
    if not paths:
        raise TableError("it is a folder without Parquet files")
    for path in sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))):
        pairs = [part.split("=", 1) for part in path.parts[:-1] if "=" in part]
        shared = {name: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
        with (folder / path).open("rb") as file:
            yield from _read_parquet(file, source, shared)
