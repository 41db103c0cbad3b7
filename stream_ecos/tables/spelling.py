"""How a CSV file writes its numbers and dates. Local spellings are rewritten in the one that `rows` reads."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stream_ecos.rows.spellings import LOCAL_DATE, MISSING_WORDS
from stream_ecos.tables.errors import TableError

Column: TypeAlias = pa.ChunkedArray

_GAPS = " '’\u00a0\u202f"  # noqa: RUF001
LOOKS_NUMERIC = re.compile(rf"[+-]?[.,]?[0-9][0-9.,{_GAPS}]*([eE][+-]?[0-9]+)?")
_AMOUNT = rf"[$€£¥]?[0-9][0-9.,{_GAPS}]*[%$€£¥]?"
_DRESSED = re.compile(
    rf"[-(\N{{MINUS SIGN}}]?(?P<before>[$€£¥] ?)?[+-]?[.,]?[0-9][0-9.,{_GAPS}]*?(?:[eE][+-]?[0-9]+)?"
    r"(?P<after>\s?[%$€£¥]|\s[A-Za-z°µ/]{1,5})?[-)]?"
)
_NUMBER = {
    mark: rf"^[+-]?([1-9]\d{{0,2}}([{_GAPS}{group}]\d{{3}})+([{mark}]\d*)?"
    rf"|(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?)$"
    for mark, group in (".,", ",.")
}
_DAYS = ["%Y/%m/%d", "%Y.%m.%d", "%b %d, %Y", "%B %d, %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"]
_DAYS += [day + year for year in ("%Y", "%y") for day in ("%d.%m.", "%d/%m/", "%m/%d/")] + [
    "%d-%m-%Y",
    "%m-%d-%Y",
]
_DATES = [day + hour for day in _DAYS for hour in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")]
_NOTHING = pa.scalar(None, pa.string())
_SAMPLE = 64


def fold(name: str) -> str:
    """The form in which column names are compared."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def _given(column: Column) -> Column:
    return pc.if_else(pc.is_in(pc.ascii_lower(column), pa.array(["", *MISSING_WORDS])), _NOTHING, column)


def _numbers(cells: Column) -> Column | None:
    try:
        cells[:_SAMPLE].cast(pa.float64())  # A failing cast is slow, so let it fail early.
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _count(cells: Column, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def typed(column: Column) -> Column:
    """Text as numbers or booleans if it is all one or the other, unless that would merge codes like 007 and 7."""
    if not pa.types.is_string(column.type):
        return column
    cells = _given(column)
    if (numbers := _numbers(cells)) is not None:
        return column if _count(cells, r"^(0\d+|\d{16,})$") else numbers
    if pc.all(pc.is_in(pc.ascii_lower(cells), pa.array(["true", "false", None]))).as_py():
        return pc.equal(pc.ascii_lower(cells), "true")
    return column


class Spelling:
    """One file's conventions, as far as its parts have shown them.

    The decimal mark is read from the numbers themselves. A column that fits both conventions (1.234 or
    1,234) follows the other columns or, failing them, the separator: files have semicolons because the
    comma is their decimal mark.
    """

    def __init__(self, separator: str, notes: list[str]) -> None:
        self._separator, self._notes = separator, notes
        self._marks: dict[str, str] = {}
        self._dates: dict[str, str] = {}

    def plain(self, columns: dict[str, Column], label: str | None = None) -> dict[str, Column]:
        """The columns with numbers like -1234.5 and dates like 2026-01-19. Other cells stay as they are."""
        plain, numbers, amounts = dict(columns), {}, {}
        for name, column in columns.items():
            if set(self._marks.values()) == {","} and not pc.any(pc.match_substring(column, ".")).as_py():
                pointed = pc.replace_substring(column, ",", ".")
                if _numbers(_given(pointed)) is not None:
                    plain[name] = pointed
                    continue
            if _numbers(cells := column) is not None or _numbers(cells := _given(column)) is not None:
                numbers[name] = cells
                continue
            sample = cells.drop_null()[:_SAMPLE].to_pylist()
            if name != label and (dates := self._as_dates(name, cells, sample)) is not None:
                plain[name] = pc.coalesce(dates.cast(pa.string()), column)
            elif 2 * sum(map(bool, map(_DRESSED.fullmatch, sample))) > len(sample):
                amounts[name] = _undressed(cells, sample, is_label=name == label)
                self._find_mark(name, amounts[name])
        if amounts or "," in self._marks.values():  # Only then may a plain 2.000 be two thousand.
            amounts |= {name: cells for name, cells in numbers.items() if self._marks.get(name) != "."}
        for name, cells in amounts.items():
            self._find_mark(name, cells)
        for name, cells in amounts.items():
            mark = self._marks.get(name) or self._usual_mark(name, cells)
            if mark == "." and name in numbers:
                continue
            bare = pc.replace_substring_regex(cells, f"[{_GAPS}{',' if mark == '.' else '.'}]", "")
            fits = pc.fill_null(pc.match_substring_regex(cells, _NUMBER[mark]), False)
            if name != label or pc.all(pc.or_(fits, cells.is_null())).as_py():
                plain[name] = pc.if_else(fits, pc.replace_substring(bare, ",", "."), columns[name])
        return plain

    def _find_mark(self, name: str, cells: Column) -> None:
        if name not in self._marks:
            points, commas = (_count(cells, _NUMBER[mark]) for mark in ".,")
            if points != commas and 2 * max(points, commas) > len(cells) - cells.null_count:
                self._marks[name] = "." if points > commas else ","

    def _usual_mark(self, name: str, cells: Column) -> str:
        """For a column that does not show its own."""
        proven = set(self._marks.values())
        if len(proven) == 1:
            return proven.pop()
        doubtful = cells.filter(pc.match_substring_regex(cells, r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"))
        if not _count(doubtful, ","):
            return "."
        if not proven and self._separator == ";":
            self._notes.append("commas are read as decimal marks, as is usual between semicolons")
            self._marks[name] = ","
            return ","
        cell = doubtful[0].as_py()
        raise TableError(
            f"{cell!r} in column {name!r} may mean {re.sub('[.,]', '', cell)} or {cell.replace(',', '.')}; "
            "save the file with decimal points and without thousands separators"
        )

    def _as_dates(self, name: str, cells: Column, sample: list[str]) -> Column | None:
        if name in self._dates:
            return pc.strptime(cells, self._dates[name], "s", error_is_null=True)
        if not sample or not LOCAL_DATE.fullmatch(first := sample[len(sample) // 2]):
            return None
        readings = {}
        for form in _DATES:
            with suppress(ValueError):
                datetime.strptime(first, form)
                readings[form] = pc.strptime(cells, form, "s", error_is_null=True)
        forms = sorted(readings, key=lambda form: readings[form].null_count)
        if not forms or 10 * (readings[forms[0]].null_count - cells.null_count) > len(cells):
            return None
        best = readings[forms[0]]
        if any(other.null_count == best.null_count and other != best for other in readings.values()):
            raise TableError(
                f"in column {name!r}, dates like {first!r} may have the day or the month first; "
                "write them like 2026-01-19, or give the column to --category or --drop"
            )
        if len(forms) == 1 or readings[forms[1]].null_count > best.null_count:
            self._dates[name] = forms[0]
        return best


def _undressed(cells: Column, sample: list[str], is_label: bool) -> Column:
    """With a plain minus sign and, in features, without the brackets of accounts or a unit that all cells have."""
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    if is_label:
        return cells
    cells = pc.replace_substring_regex(cells, rf"^(?:\(({_AMOUNT})\)|({_AMOUNT})-)$", r"-\1\2")
    units = {match.group("before", "after") for match in map(_DRESSED.fullmatch, sample) if match}
    before, after = (re.escape(side or "") for side in (units.pop() if len(units) == 1 else ("", "")))
    return pc.replace_substring_regex(cells, rf"^(-?){before}({LOOKS_NUMERIC.pattern}){after}$", r"\1\2")
