"""CSV and its relatives: find the separator and the header, then let Arrow split the cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_ecos.tables.errors import TableError
from stream_ecos.tables.spelling import LOOKS_NUMERIC, fold

_SEPARATORS = ("\t", ";", ",", "|", " ")
_HEAD_LINES = 200
_PART_LINES, _PART_CHARACTERS = 2000, 1 << 21
_MAX_LINE = 1 << 24
_ALIGNMENT = re.compile(r'("[^"\r\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])')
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


class Delimited:
    """An open file. `landmark`, a column name, marks the header among titles."""

    def __init__(self, file: TextIO, landmark: str, notes: list[str]) -> None:
        self._notes = notes
        lines: Iterator[str] = iter(partial(file.readline, _MAX_LINE + 1), "")
        head = _next_lines(lines, _HEAD_LINES, 0)
        layouts = [layout for separator in _SEPARATORS if (layout := _layout(head, separator, landmark))]
        if not layouts:
            raise TableError("it has no header: the first row must name two or more columns")
        self.layout = max(layouts, key=lambda layout: layout.merit)
        if self.layout.separator == " ":
            squeeze = partial(_ALIGNMENT.sub, r"\1")
            aligned = _layout(squeezed := list(map(squeeze, head)), " ", landmark)
            if aligned and aligned.merit > self.layout.merit:
                head, lines, self.layout = squeezed, map(squeeze, lines), aligned
        self._lines = chain(head[self.layout.lines :], lines)
        if self.layout.skipped:
            notes.append(f"passed over {self.layout.skipped} line(s) above the header")

    def parts(self) -> Iterator[pa.Table]:
        """The cells as text. A first column without a name is called "", and others `column_2` and so on."""
        layout, first_line = self.layout, self.layout.lines + 1
        names = [*layout.header, *[""] * layout.width][: layout.width]
        while lines := _next_lines(self._lines, _PART_LINES, _PART_CHARACTERS):
            text = "".join(lines)
            if not text.isspace():
                columns = _split(text, first_line, lines, layout)
                if " " in text or "\t" in text or not text.isascii():
                    columns = list(map(_unpadded, columns))
                columns = _without_empty_rows(columns, names)
                for column in columns if '"' in text else ():
                    _refuse_open_quote(column, layout, first_line, lines)
                if len(columns[0]) and fold(columns[0][-1].as_py()) in (
                    "total",
                    "totals",
                    "grand total",
                    "sum",
                ):
                    self._notes.append("the last row looks like totals, but is read as data")
                named = [
                    (name or (f"column_{i + 1}" if i else ""), column)
                    for i, (name, column) in enumerate(zip(names, columns, strict=True))
                    if name or pc.any(pc.not_equal(column, "")).as_py()
                ]
                yield pa.table([column for _, column in named], [name for name, _ in named])
            first_line += len(lines)


def _next_lines(lines: Iterator[str], count: int, characters: int) -> list[str]:
    """At least so many lines and characters, unless that is too much, and then up to the end of a quoted cell."""
    taken, size, quotes = [], 0, 0
    for line in lines:
        if len(line) > _MAX_LINE:
            raise TableError(f"a line is longer than {_MAX_LINE >> 20} MiB")
        taken.append(line)
        size += len(line)
        quotes += '"' in line and line.count('"')
        if (size >= characters and len(taken) >= count and not quotes % 2) or size > (
            1 + quotes % 2
        ) * _MAX_LINE:
            break
    return taken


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


def _split(text: str, first_line: int, lines: list[str], layout: _Layout) -> list[pa.ChunkedArray]:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{layout.separator}'):
            return "skip"
        ragged.append(row)
        return "error"

    names, data = [str(i) for i in range(layout.width)], text.encode()
    try:
        columns = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        row = ragged[0].text
        raise TableError(
            f"{_line_of(row, first_line, lines)} has {ragged[0].actual_columns} cell(s) "
            f"where the others have {layout.width}: "
            f"{row[:60]!r}; complete or remove it, and quote any cell that holds {layout.separator!r}"
        ) from error
    # A surplus cell in every row comes from unquoted decimal commas, or from a header that lacks a name.
    if any(pc.any(pc.not_equal(_unpadded(c), "")).as_py() for c in columns[len(layout.header) :]):
        raise TableError(
            f"the header names {len(layout.header)} columns but the rows have {layout.width} cells; "
            f"name every column, and quote any cell that holds {layout.separator!r}"
        )
    return columns


def _line_of(text: str, first_line: int, lines: list[str]) -> str:
    """The line that is the first of `text`, or else that ends in it."""
    start, bare = text.splitlines()[0], [line.rstrip("\r\n") for line in lines]
    found = [n for n, line in enumerate(bare) if line == start] or [
        n for n, line in enumerate(bare) if line.endswith(f'"{start}')
    ]
    return f"line {first_line + found[0]}" if found else "a row"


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


def _refuse_open_quote(column: pa.ChunkedArray, layout: _Layout, first_line: int, lines: list[str]) -> None:
    """A stray quote makes one cell of all the rows up to the next one."""
    if not _holds(column, b"\n", b"\r"):
        return
    whole_row = rf"[\r\n](?:[^\r\n]*{re.escape(layout.separator)}){{{min(layout.width - 1, 200)}}}"
    swallowed = pc.match_substring_regex(column, whole_row)
    # Prose with commas and line breaks is a column's habit; a stray quote is an accident.
    if 0 < pc.sum(swallowed).as_py() == pc.sum(pc.match_substring_regex(column, r"[\r\n]")).as_py() < 3:
        cell = column.filter(swallowed)[0].as_py()
        raise TableError(
            f"{_line_of(cell, first_line, lines)} opens a quote that takes in the next rows: {cell[:40]!r}; "
            "close the quote, or take the line breaks out of that cell"
        )
