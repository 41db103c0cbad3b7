"""Formats whose values carry their types: Parquet, JSON Lines and ARFF."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_ecos.tables.errors import TableError

MAX_COLUMNS = 20_000
_MAX_CELLS_A_VALUE = 500
_CHUNK_ROWS = 4096


def read_parquet(data: bytes) -> pa.Table:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
    return _flattened(table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")]))


def read_json(data: bytes) -> pa.Table:
    """One object on each line, or one array of objects."""
    return _gather(_objects(data))


def read_arff(data: bytes) -> pa.Table:
    from river.stream import iter_arff

    # MOA ends each row with a comma.
    text = io.StringIO(data.decode() + "\n", newline=None).getvalue().replace(",\n", "\n")
    parts = re.split(r"(?im)^(\s*@data\s*)$", text, maxsplit=1)
    parts[0] = re.sub(r'(?im)^(\s*@attribute\s+)"(.+?)"', r"\1'\2'", parts[0])
    lines = io.StringIO("".join(parts))
    declared = re.findall(r"""(?im)^\s*@attribute\s+(?:'(.+?)'|(\S+))""", parts[0])
    if len(parts) < 2 or not declared:
        raise TableError("it lacks the @attribute lines or the @data line of an ARFF file")
    names = [quoted or bare for quoted, bare in declared]
    sparse = bool(re.search(r"(?m)^\s*\{", parts[-1][:100_000]))
    # Only as targets do a sparse row's absent values come back as the zeros that they stand for.
    rows = (row for _, row in iter_arff(lines, target=names, sparse=sparse))
    try:
        return _gather(rows)
    except TableError:
        raise
    except (ValueError, OSError, NotImplementedError) as error:
        read = lines.getvalue()[: lines.tell()].splitlines()
        cause = str(error) or "it does not match the attributes"
        raise TableError(f"line {len(read)}, {read[-1][:60]!r}: {cause}") from error


def _objects(data: bytes) -> Iterator[dict[str, Any]]:
    from pydantic_core import from_json  # Fast, and it takes NaN as Python writes it.

    whole = re.match(rb"\s*\[\s*\{", data)
    for number, line in enumerate([data] if whole else data.splitlines(), 1):
        if line.strip():
            try:
                parsed = from_json(line)
            except ValueError as error:
                cause = error if whole else str(error).replace("line 1 ", "")
                raise TableError(f"{'it' if whole else f'line {number}'} is not JSON: {cause}") from error
            for item in parsed if whole else [parsed]:
                if not isinstance(item, dict):
                    raise TableError(f"line {number} holds {str(item)[:40]} where an object belongs")
                yield item


def _gather(rows: Iterable[Any]) -> pa.Table:
    """Dicts as columns, a chunk at a time, so that only a few are ever held as Python objects."""
    rows = iter(rows)
    chunks = []
    types: dict[str, set[pa.DataType]] = {}
    while part := list(islice(rows, _CHUNK_ROWS)):
        chunks.append(_flattened(pa.table(dict(_columns(part)))))
        for field in chunks[-1].schema:
            types.setdefault(field.name, set()).add(field.type)
        _check_width(len(types))
    if not types:
        raise TableError("it has no rows")
    columns = {}
    for name, seen in types.items():
        seen = seen - {pa.null()} or {pa.float64()}
        kind = seen.pop() if len(seen) == 1 else pa.string() if pa.string() in seen else pa.float64()
        parts = [c[name].chunks if name in c.schema.names else [pa.nulls(len(c))] for c in chunks]
        columns[name] = pa.chunked_array([part.cast(kind, safe=False) for part in chain(*parts)], kind)
    return pa.table(columns)


def _columns(rows: list[dict[str, Any]], prefix: str = "") -> Iterator[tuple[str, pa.Array]]:
    names = tuple(rows[0])
    cells: Iterable[Any]
    if all(tuple(row) == names for row in rows):
        cells = zip(*(row.values() for row in rows), strict=True)
    else:
        names = tuple(dict.fromkeys(chain(*rows)))
        if len(names) * len(rows) > _MAX_CELLS_A_VALUE * (1 + sum(map(len, rows))):
            raise TableError(
                f"it is too sparse for a table: {len(names):,} different fields in {len(rows):,} rows"
            )
        cells = ([row.get(name) for row in rows] for name in names)
    for name, values in zip(names, cells, strict=True):
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict}:
            yield from _columns([value or {} for value in values], f"{prefix}{name}.")
        elif len(kinds) > 1 and kinds & {dict, list}:
            raise TableError(f"field {prefix + name!r} is a list or an object in only some of the rows")
        else:
            try:
                yield prefix + name, pa.array(values)
            except (pa.ArrowException, OverflowError):  # Numbers in quotes among bare ones, for example.
                yield prefix + name, pa.array([_spelled(value) for value in values])


def _spelled(value: Any) -> Any:
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    return value if value is None else str(int(value) if isinstance(value, bool) else value)


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TableError(f"it has more than {MAX_COLUMNS:,} different fields")


def _flattened(table: pa.Table) -> pa.Table:
    """A column for each field of an object (`a.b`) and each place of a vector (`a.0`)."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    names: list[str] = []
    columns: list[pa.ChunkedArray] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        places = {name: column}
        if pa.types.is_nested(column.type) and not pa.types.is_map(column.type):
            lengths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
            if len(lengths) == 1:
                _check_width(lengths[0])
                places = {f"{name}.{i}": pc.list_element(column, i) for i in range(lengths[0])}
        names += places.keys()
        columns += places.values()
    return pa.table(columns, names)
