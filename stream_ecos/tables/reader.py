"""From a path to tables: find the columns that the user named, and set the label apart from the features."""

import lzma
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import zstandard

from stream_ecos.errors import InputError
from stream_ecos.tables.blocks import Block, Columns, Records, joined
from stream_ecos.tables.errors import TableError, listed
from stream_ecos.tables.formats import Source, open_source
from stream_ecos.tables.labels import NESTED_LABEL, Labels
from stream_ecos.tables.spelling import LOOKS_NUMERIC, fold
from stream_ecos.tables.table import Table

_NOT_TEXT = "it is not UTF-8 text; save it as UTF-8, or end its name in its format, such as .gz or .parquet"
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
)
_FEATURES = "features."


def read_parts(
    path: str | os.PathLike[str],
    label: str | None = None,
    drop: Collection[str] = (),
    key: str | None = None,
    categories: Collection[str] = (),
    labelled: bool | None = True,
    kinds: Mapping[str, str] | None = None,
    rows: int | None = None,
) -> Iterator[Table]:
    """Read a file, or its first `rows`, in the format that its name gives, which is CSV for any unknown ending.

    `label` defaults to the column called label or, in an ARFF file without one, the last. Names match
    whatever their case. `key` is no feature. `categories` must be columns, while `kinds` may name others too.
    If not `labelled`, the label column may be absent, and is left out. If None, it is read if it is there.
    """
    with _naming(path), ExitStack() as stack:
        source = open_source(Path(path), label or "label", set(drop) - {label, key}, stack)
        first = _first_block(source)
        names = first.names
        if label or "label" in map(fold, names):
            label = _find(names, label or "label", "--label")
        elif source.label_is_last:
            label = names[-1]
        elif labelled:
            raise TableError(f"it has no column 'label'; with --label, choose one of {listed(names)}")
        key = key and _find(names, key, "--key")
        chosen = [name for wanted in categories for name in _find_all(names, wanted, "--category")]
        dropped = {label, key, *(name for wanted in drop for name in _find_all(names, wanted, "--drop"))}
        for name in sorted(set(source.index) & set(names) - dropped - set(chosen)):
            source.notes.append(
                f"{repr(name) if name else 'the unnamed first column'} is an index, and no feature"
            )
            dropped.add(name)
        # In records as the daemon takes them, the fields beside `features` are not features.
        prefix = _FEATURES if not source.spelling and any(n.startswith(_FEATURES) for n in names) else ""
        if beside := [n for n in names if not n.startswith(prefix) and n not in {*dropped, "id"}]:
            source.notes.append(f"only what is in 'features' is a feature, so {listed(beside)} are left out")
        declared = {**source.kinds, **dict.fromkeys(chosen, "category")}
        kinds = {n.removeprefix(prefix): kind for n, kind in declared.items() if n not in dropped} | {
            str(n): kind for n, kind in (kinds or {}).items()
        }
        labels = Labels(source.spelling is not None and label not in chosen, source.notes)

        done = 0
        for block in chain([first], source.blocks):
            features = {
                n: n.removeprefix(prefix) for n in block.names if n.startswith(prefix) and n not in dropped
            }
            if not (features or done):
                raise TableError("no column is left to be a feature")
            if isinstance(block, Records) and any(name.startswith(f"{label}.") for name in features):
                raise TableError(NESTED_LABEL)
            if prefix and "id" in block.names:
                _refuse_late_labels(block, features, done)
            respelled = [n for n in features if kinds.get(n) not in ("category", "text", "ignore")]
            block = _respelled(
                block, source, respelled, label if labelled is not False and label not in chosen else None
            )
            count = len(block.data)
            table = Table(
                block.select(features),
                labels.read(block.column(label)) if label and labelled is not False else [None] * count,
                block.select({name: name for name in block.names if name not in features}),
                key,
                kinds,
                tuple(source.notes),
            )
            if rows and done + count >= rows:
                yield table.take(range(rows - done))
                return
            done += count
            if count:
                yield table


def read_table(path: str | os.PathLike[str], *arguments: Any, **options: Any) -> Table:
    """All of `read_parts` at once."""
    parts = list(read_parts(path, *arguments, **options))
    with _naming(path):
        return Table.joining(parts)


def read_columns(
    path: str | os.PathLike[str], aliases: dict[str, tuple[str, ...]], numeric: Collection[str]
) -> dict[str, list[Any]]:
    """Those columns of `aliases` that the file has under any of their names; text, unless `numeric`."""
    with _naming(path), ExitStack() as stack:
        source = open_source(Path(path), next(iter(aliases)), set(), stack)
        block = joined([_first_block(source), *source.blocks])
        present = {fold(name): name for name in block.names}
        found = {
            column: present[names[0]]
            for column, others in aliases.items()
            if (names := [name for name in (column, *others) if name in present])
        }
        block = _respelled(block, source, [found[name] for name in numeric if name in found], None)
        columns: dict[str, list[Any]] = {c: list(map(str, block.column(name))) for c, name in found.items()}
        for name in columns.keys() & numeric:
            for row, cell in enumerate(columns[name]):
                try:
                    columns[name][row] = float((LOOKS_NUMERIC.fullmatch(cell) and cell) or "")
                except ValueError:
                    raise TableError(
                        f"column {name!r} must hold a number in data row {row + 1}, not {cell[:40]!r}"
                    ) from None
        return columns


@contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise TableError(f"cannot read {path}: {_NOT_TEXT}") from error
    except (InputError, pa.ArrowException) as error:
        raise TableError(f"cannot read {path}: {error}") from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise TableError(f"cannot read {path}: {cause}") from error


def _first_block(source: Source) -> Block:
    first = next((block for block in source.blocks if len(block.data)), None)
    if first is None:
        raise TableError("it has no rows")
    if repeated := [name for name, count in Counter(first.names).items() if count > 1]:
        raise TableError(f"more than one column is called {repeated[0]!r}; give each its own name")
    return first


def _respelled(block: Block, source: Source, names: list[str], label: str | None) -> Block:
    if not (source.spelling and isinstance(block, Columns)):
        return block
    columns = dict(zip(block.names, block.data.columns, strict=True))
    plain = source.spelling.plain({name: columns[name] for name in [*names, label] if name in columns}, label)
    return Columns(pa.table(columns | plain))


def _refuse_late_labels(block: Block, features: dict[str, str], done: int) -> None:
    """A record without features that shares its id with another is no row, but that other's label."""
    if not isinstance(block, Columns):
        ids = {repr(row["id"]) for row in block.data if "id" in row and not features.keys().isdisjoint(row)}
        for number, row in enumerate(block.data, done + 1):
            if row.get("id") is not None and repr(row["id"]) in ids and features.keys().isdisjoint(row):
                raise TableError(
                    f"record {number} is a late label, which only the daemon joins; put each label in its row's record"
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
    hint = f"did you mean {' or '.join(map(repr, near))}?" if near else f"it has {listed(names)}"
    raise TableError(f"it has no column {wanted!r} for {flag}; {hint}")
