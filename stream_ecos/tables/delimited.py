"""CSV and its relatives: find the separator and the header, then let Arrow split the cells."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_ecos.tables.errors import TableError
from stream_ecos.tables.values import LOOKS_NUMERIC, fold

_SEPARATORS = ("\t", ";", ",", "|", " ")
_HEAD_LINES = 200
_MAX_LINE_BYTES = 1 << 24
_ALIGNMENT = re.compile(rb'("[^"\r\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])')
"""Quoted cells, to keep; and the spaces that only line columns up."""


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    lines: int
    """Lines up to and including the header."""
    skipped: int
    """Rows above the header that hold something."""
    width: int
    merit: tuple[float, ...]


def read_delimited(data: bytes, landmark: str) -> tuple[pa.Table, list[str], str]:
    """The cells as text, notes and the separator. `landmark`, a column name, marks the header among titles."""
    head = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), _HEAD_LINES))
    layouts = [layout for separator in _SEPARATORS if (layout := _layout(head, separator, landmark))]
    if not layouts:
        raise TableError("it has no header: the first row must name two or more columns")
    layout = max(layouts, key=lambda layout: layout.merit)
    if layout.separator == " ":
        squeezed = [_ALIGNMENT.sub(rb"\1", line.encode()).decode() for line in head]
        if (aligned := _layout(squeezed, " ", landmark)) and aligned.merit > layout.merit:
            data, head, layout = _ALIGNMENT.sub(rb"\1", data), squeezed, aligned
    start = sum(len(line.encode()) for line in head[: layout.lines])
    longest = max(map(len, head))
    if longest > _MAX_LINE_BYTES:
        raise TableError(f"a line is longer than {_MAX_LINE_BYTES >> 20} MiB")
    columns = _split(data, start, layout, block=max(1 << 22, 64 * longest))
    names = [*layout.header, *[""] * layout.width][: layout.width]
    columns = _without_empty_rows([_unpadded(column) for column in columns], names)
    for column in columns:
        _refuse_open_quote(column, layout)
    named = [
        (name or f"column_{number}", column)
        for number, (name, column) in enumerate(zip(names, columns, strict=True), 1)
        if name or pc.any(pc.not_equal(column, "")).as_py()
    ]
    notes = [f"passed over {layout.skipped} line(s) above the header"] if layout.skipped else []
    if len(columns[0]) and fold(columns[0][-1].as_py()) in ("total", "totals", "grand total", "sum"):
        notes.append("the last row looks like totals, but is read as data")
    return pa.table([column for _, column in named], [name for name, _ in named]), notes, layout.separator


def _layout(head: list[str], separator: str, landmark: str) -> _Layout | None:
    """Where the header is if cells end at `separator`, and how well that explains the first lines."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=separator != " ")
    try:
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader if "".join(row).strip()]
    except csv.Error:
        return None
    filled = [sum(map(bool, cells)) for cells, _ in rows]
    if max(filled, default=0) < 2:
        return None
    width = Counter(len(cells) for cells, _ in reversed(rows) if len(cells) > 1).most_common(1)[0][0]
    fullest = max(count for count, (cells, _) in zip(filled, rows, strict=True) if len(cells) == width)
    # A header may leave one name out, as pandas does for its index.
    candidates = [i for i, count in enumerate(filled) if count >= max(2, fullest - 1)]
    header = None
    for i in candidates:
        cells = rows[i][0]
        if fold(landmark) in map(fold, cells):
            header = i
            break
        if filled[i] >= fullest and any(map(LOOKS_NUMERIC.fullmatch, cells)):
            break
    marked = header is not None
    if header is None:
        if not candidates:
            return None
        header = candidates[0]
    cells, lines = rows[header]
    if not marked and 2 * sum(bool(LOOKS_NUMERIC.fullmatch(cell)) for cell in cells) >= len(cells):
        return None
    below = [len(row) for row, _ in rows[header + 1 :]]
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    agreement = (1 + below.count(len(cells))) / (1 + len(below))
    merit = (marked, separator != " ", agreement)
    return _Layout(separator, cells, lines, header, max(width, len(cells)), merit)


def _split(data: bytes, start: int, layout: _Layout, block: int) -> list[pa.ChunkedArray]:
    if not data[start : start + block].strip():
        raise TableError("it has a header but no rows")
    ragged: list[pyarrow.csv.InvalidRow] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{layout.separator}'):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(i) for i in range(layout.width)]
    try:
        columns = pyarrow.csv.read_csv(
            pa.py_buffer(data)[start:],
            pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise TableError("a quote is never closed, or a row is far longer than the first ones") from error
        if not ragged:
            raise
        text = ragged[0].text
        found = re.search(rb"(?<=[\r\n])%s(?![^\r\n])" % re.escape(text.encode()), data)
        where = f"line {len(data[: found.start() + 1].splitlines())}" if found else "a row"
        raise TableError(
            f"{where} has {ragged[0].actual_columns} cell(s) where the others have {layout.width}: "
            f"{text[:60]!r}; complete or remove it, and quote any cell that holds {layout.separator!r}"
        ) from error
    # A surplus cell in every row comes from unquoted decimal commas, or from a header that lacks a name.
    if any(pc.any(pc.not_equal(_unpadded(c), "")).as_py() for c in columns[len(layout.header) :]):
        raise TableError(
            f"the header names {len(layout.header)} columns but the rows have {layout.width} cells; "
            f"name every column, and quote any cell that holds {layout.separator!r}"
        )
    return columns


def _holds(column: pa.ChunkedArray, *texts: bytes) -> bool:
    """A search of the column's bytes, which is many times faster than one cell by cell."""
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return any(text in content for content in contents for text in texts)


def _unpadded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if _holds(column, b" ", b"\t", b"\xc2"):
        # A quote that follows padding is not the parser's to see.
        if _holds(column, b' "'):
            column = pc.replace_substring_regex(column, r'^\s+"(.*)"\s*$', r"\1")
        column = pc.utf8_trim_whitespace(column)
    return column


def _without_empty_rows(columns: list[pa.ChunkedArray], names: list[str]) -> list[pa.ChunkedArray]:
    """Leave out rows of bare separators, and the repeated headers of files that were joined end to end."""
    for cells in ([""] * len(names), names):
        if pc.any(pc.equal(columns[0], cells[0])).as_py():
            unwanted = reduce(pc.and_, map(pc.equal, columns, cells))
            columns = [column.filter(pc.invert(unwanted)) for column in columns]
    return columns


def _refuse_open_quote(column: pa.ChunkedArray, layout: _Layout) -> None:
    """A stray quote makes one cell of all the rows up to the next one."""
    if not _holds(column, b"\n", b"\r"):
        return
    whole_row = rf"[\r\n](?:[^\r\n]*{re.escape(layout.separator)}){{{min(layout.width - 1, 200)}}}"
    swallowed = pc.match_substring_regex(column, whole_row)
    # Prose with commas and line breaks is a column's habit; a stray quote is an accident.
    if 0 < pc.sum(swallowed).as_py() == pc.sum(pc.match_substring_regex(column, r"[\r\n]")).as_py() < 3:
        row = pc.index(swallowed, True).as_py()
        raise TableError(
            f"data row {row + 1} opens a quote that takes in the next rows: {column[row].as_py()[:40]!r}; "
            "close the quote, or take the line breaks out of that cell"
        )
