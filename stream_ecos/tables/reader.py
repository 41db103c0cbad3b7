"""From a path to a `Table`: pick the format, find the columns that the user named, and type the rest."""

import codecs
import os
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any
from unicodedata import normalize

import fsspec
import pyarrow as pa
import pyarrow.compute as pc

from stream_ecos.tables.delimited import read_delimited
from stream_ecos.tables.errors import TableError
from stream_ecos.tables.structured import read_arff, read_json, read_parquet
from stream_ecos.tables.table import Table
from stream_ecos.tables.values import OR_FLAGS, Column, as_text, fold, interpret

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arff": "arff",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
}
_SPREADSHEETS = {".xlsx", ".xls", ".ods", ".numbers"}
_NOT_TEXT = "it is not UTF-8 text; save it as UTF-8, or end its name in its format, such as .gz or .parquet"
_FEATURES = "features."
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_table(
    path: str | os.PathLike[str],
    label: str | None = None,
    drop: Collection[str] = (),
    key: str | None = None,
    categories: Collection[str] = (),
    labelled: bool = True,
) -> Table:
    """Read a file in the format that its name gives, which is CSV for any unknown ending.

    `label` defaults to the column called label or, in an ARFF file without one, the last. Names match
    whatever their case. `key` is read as text and is no feature. `categories` are features to read as text.
    If not `labelled`, the label column may be absent, and is left out.
    """
    with _naming(path):
        form, raw, notes, separator = _load(Path(path), label or "label")
        names = raw.column_names
        if label or "label" in map(fold, names):
            label = _find(names, label or "label", "--label")
        elif form == "arff":
            label = names[-1]
        elif labelled:
            raise TableError(f"it has no column 'label'; with --label, choose one of {_listed(names)}")
        key = key and _find(names, key, "--key")
        dropped = {name for wanted in drop for name in _find_all(names, wanted, "--drop")}
        text = {name for wanted in categories for name in _find_all(names, wanted, "--category")}
        # In records as the daemon takes them, the fields beside `features` are not features.
        inside = [name for name in names if name.startswith(_FEATURES)] if form != "csv" else []
        features = [name for name in inside or names if name not in (label, key) and name not in dropped]
        if not features:
            raise TableError("no column is left to be a feature")
        if inside and "id" in names:
            _refuse_late_labels(raw["id"], [raw[name] for name in inside])

        columns = {name: as_text(raw[name]) if name in text else _plain(name, raw[name]) for name in features}
        untyped = {n: c for n, c in columns.items() if pa.types.is_string(c.type) and n not in text}
        label = label if labelled else None
        if form == "csv" and label and label not in text and not _has_codes(raw[label]):
            untyped[label] = raw[label]
        if form in ("csv", "json"):
            typed, remarks = interpret(untyped, [label] if label else [], separator)
            columns |= typed
            notes += remarks

        labels: list[Any] = [None] * len(raw)
        if label:
            labels = _labels(label, columns.pop(label, raw[label]), raw[label], from_text=form == "csv")
            notes += _label_notes(labels)
        if found := [n for n, c in columns.items() if pa.types.is_string(c.type) and n not in text]:
            notes.append(f"read as categories: {_listed(found)}")
        return Table(
            pa.table(
                list(map(_finite, columns.values())),
                [n.removeprefix(_FEATURES) if inside else n for n in columns],
            ).combine_chunks(),
            labels,
            as_text(raw[key]).to_pylist() if key else None,
            {name: raw[name] for name in set(names) - set(features)},
            tuple(notes),
        )


def read_columns(
    path: str | os.PathLike[str], aliases: dict[str, tuple[str, ...]], numeric: Collection[str]
) -> dict[str, list[Any]]:
    """Those columns of `aliases` that the file has under any of their names; text, unless `numeric`."""
    with _naming(path):
        _, raw, _, separator = _load(Path(path), next(iter(aliases)))
        present = {fold(name): name for name in raw.column_names}
        found = {
            column: raw[present[names[0]]].cast(pa.string())
            for column, others in aliases.items()
            if (names := [name for name in (column, *others) if name in present])
        }
        try:
            numbers, _ = interpret({name: found[name] for name in found if name in numeric}, (), separator)
        except TableError as error:
            raise TableError(str(error).removesuffix(OR_FLAGS)) from None
        for name, column in numbers.items():
            row = pc.index(column.is_null(), True).as_py() if pa.types.is_floating(column.type) else None
            if row != -1:
                where = "every row" if row is None else f"data row {row + 1}"
                raise TableError(f"column {name!r} must hold a number in {where}")
        return {name: numbers.get(name, column).to_pylist() for name, column in found.items()}


@contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    except (TableError, UnicodeDecodeError, pa.ArrowException) as error:
        not_text = isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error)
        cause = _NOT_TEXT if not_text else error
        raise TableError(f"cannot read {path}: {cause}") from error


def _load(path: Path, landmark: str) -> tuple[str, pa.Table, list[str], str]:
    """The format, the columns as the file has them, notes and, of CSV, the separator."""
    try:
        name, data = _unpacked(path)
    except TableError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise TableError(getattr(error, "strerror", None) or f"it is damaged ({error})") from error
    suffix, data = Path(name).suffix.lower(), data.removeprefix(codecs.BOM_UTF8)
    if suffix in _SPREADSHEETS:
        raise TableError("spreadsheets are not read; save the sheet as CSV")
    if not data or data.isspace():
        raise TableError("it is empty")
    form = _FORMATS.get(suffix, "json" if data.startswith(b'{"') else "csv")
    notes: list[str] = []
    separator = ""
    if form == "csv":
        table, notes, separator = read_delimited(data, landmark)
    else:
        table = {"parquet": read_parquet, "arff": read_arff, "json": read_json}[form](data)
    if not len(table):
        raise TableError("it has a header but no rows")
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise TableError(f"more than one column is called {repeated[0]!r}; give each its own name")
    return form, table, notes, separator


def _unpacked(path: Path) -> tuple[str, bytes]:
    """The name and contents of the file, or of the one that it holds compressed."""
    compression = fsspec.utils.infer_compression(path.name.lower())
    if compression == "zip":
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and Path(n).name[:1] != "."]
            if len(names) != 1:
                raise TableError(f"it holds {_listed(names) or 'no file'}; unpack it, and name one file")
            return names[0], archive.read(names[0])
    with path.open("rb") as file:
        data = fsspec.compression.compr[compression](file, mode="rb").read()
    return path.stem if compression else path.name, data


def _refuse_late_labels(ids: Column, features: list[Column]) -> None:
    """A record without features that shares its id with another is no row, but that other's label."""
    bare = reduce(pc.and_, (column.is_null() for column in features))
    late = pc.and_(bare, pc.is_in(ids, ids.filter(pc.invert(bare)).combine_chunks(), skip_nulls=True))
    if (row := pc.index(late, True).as_py()) >= 0:
        raise TableError(
            f"record {row + 1} is a late label, which only the daemon joins; put each label in its row's record"
        )


def _find_all(names: list[str], wanted: str, flag: str) -> list[str]:
    """The column called `wanted`, those of a list with commas, or those made from an object or vector."""
    if "," in wanted and fold(wanted) not in map(fold, names):
        return [name for part in wanted.split(",") for name in _find_all(names, part, flag)]
    return [name for name in names if name.startswith(f"{wanted}.") and wanted not in names] or [
        _find(names, wanted, flag)
    ]


def _find(names: list[str], wanted: str, flag: str) -> str:
    if wanted in names:
        return wanted
    matches = [name for name in names if fold(wanted) in (fold(name), fold(name.removeprefix(_FEATURES)))]
    if len(matches) == 1:
        return matches[0]
    near = matches or get_close_matches(wanted, names, 1)
    hint = f"did you mean {' or '.join(map(repr, near))}?" if near else f"it has {_listed(names)}"
    raise TableError(f"it has no column {wanted!r} for {flag}; {hint}")


def _listed(names: list[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown if len(shown) <= 10 else [*shown[:5], "...", *shown[-4:]])


def _plain(name: str, column: Column) -> Column:
    """The column as float64, bool or string. Times become seconds."""
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_string(kind):
        return column
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.string())
    if pa.types.is_date(kind):
        return _plain(name, column.cast(pa.timestamp("s")))
    if pa.types.is_temporal(kind) and hasattr(kind, "unit"):
        ticks = column.cast(pa.int64() if kind.bit_width == 64 else pa.int32())
        return pc.divide(ticks.cast(pa.float64(), safe=False), float(_TICKS_A_SECOND[kind.unit]))
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return column.cast(pa.float64(), safe=False)
    what = "lists of different lengths, or of lists" if pa.types.is_nested(kind) else kind
    raise TableError(f"column {name!r} holds {what}, which cannot be features; leave it out with --drop")


def _finite(column: Column) -> Column:
    if pa.types.is_floating(column.type) and not pc.all(finite := pc.is_finite(column)).as_py():
        return pc.if_else(finite, column, None)
    return column


def _has_codes(labels: Column) -> bool:
    """Whether reading the labels as numbers would merge some: 007 and 7, or ids too long for a float."""
    return bool(pc.any(pc.match_substring_regex(labels, r"^(0\d+|\d{16,})$")).as_py())


def _labels(name: str, column: Column, raw: Column, from_text: bool) -> list[Any]:
    if pa.types.is_integer(column.type):
        return column.to_pylist()
    column = _plain(name, column)
    if pa.types.is_string(column.type):
        return (as_text(column) if from_text else column).to_pylist()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if (row := pc.index(pc.is_inf(column), True).as_py()) >= 0:
            raise TableError(f"the label {raw[row].as_py()!r} in data row {row + 1} is not a finite number")
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        if pc.all(whole).as_py():
            column = column.cast(pa.int64())
    return column.to_pylist()


def _label_notes(labels: list[Any]) -> list[str]:
    notes = []
    counts = Counter(labels)
    if counts[None]:
        notes.append(f"{counts[None]:,} row(s) have no label, so they are predicted but not learned")
    spellings: dict[str, str] = {}
    for label in counts:
        if isinstance(label, str) and len(label) > 1:
            first = spellings.setdefault(normalize("NFKC", label).casefold().strip().rstrip("."), label)
            if first != label:
                return [*notes, f"the labels {first!r} and {label!r} count as two classes"]
    return notes
