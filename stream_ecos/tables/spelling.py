"""What cells of text mean: numbers in either decimal convention, booleans, categories or nothing."""

import re
import unicodedata
from collections.abc import Collection
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stream_ecos.tables.errors import TableError

_GAPS = " '’\u00a0\u202f"  # noqa: RUF001
LOOKS_NUMERIC = re.compile(rf"[+-]?[.,]?[0-9][0-9.,{_GAPS}]*([eE][+-]?[0-9]+)?")
_WITH_UNIT = re.compile(
    rf"-?(?P<before>[$€£¥] ?)?[+-]?[0-9][0-9.,{_GAPS}]*?(?P<after>\s?[%$€£¥]|\s[A-Za-z°µ/]{{1,5}})?"
)
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "?", "\\n"]
_MISSING_FEATURE = [*_MISSING, "none", "-", "."]
_NOTHING = pa.scalar(None, pa.string())
_SAMPLE = 64
OR_FLAGS = ", empty it, or give the column to --category or --drop"

Column: TypeAlias = pa.ChunkedArray


def fold(name: str) -> str:
    """The form in which column names are compared."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def as_text(column: Column) -> Column:
    """Categories: empty is missing, and an accent is the same however it is stored."""
    column = column.cast(pa.string())
    if not pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        cells = [cell and unicodedata.normalize("NFC", cell) for cell in column.to_pylist()]
        column = pa.chunked_array([cells], pa.string())
    return pc.if_else(pc.equal(column, ""), _NOTHING, column)


def interpret(
    columns: dict[str, Column], labels: Collection[str], separator: str
) -> tuple[dict[str, Column], list[str]]:
    """Give each column of text its type, and note the ones that hold both numbers and words.

    The decimal mark is read from the numbers themselves. A column that fits both conventions (1.234 or
    1,234) follows the other columns or, failing them, the `separator`: files have semicolons because the
    comma is their decimal mark. Columns named in `labels` are never refused for a stray word.
    """
    typed: dict[str, Column] = {}
    readings: dict[str, dict[str, Column]] = {}
    cleaned: dict[str, Column] = {}
    notes = []
    for name, column in columns.items():
        if (numbers := _cast(column)) is not None:
            cleaned[name], readings[name] = column, {".": numbers}
            continue
        lower = pc.ascii_lower(column)
        missing = pc.is_in(lower, pa.array(_MISSING if name in labels else _MISSING_FEATURE))
        cells = pc.if_else(missing, _NOTHING, column)
        if not (found := _readings(cells)):
            cells = _with_plain_minus(cells, ledger=name not in labels)
            if name not in labels and (bare := _without_unit(cells)) is not None:
                cells = bare
            found = _readings(cells)
        if found:
            cleaned[name], readings[name] = cells, found
        elif pc.all(pc.or_(missing, pc.is_in(lower, pa.array(["true", "false", None])))).as_py():
            typed[name] = pc.equal(pc.ascii_lower(cells), "true")
        else:
            typed[name] = as_text(column)
            notes += _judge_mixture(name, cells, refuse=name not in labels)
    if any("," in found for found in readings.values()):
        typed |= _settle_marks(cleaned, readings, separator, notes)
    else:
        typed |= {name: found["."] for name, found in readings.items()}
    return {name: typed[name] for name in columns}, notes


def _cast(cells: Column) -> Column | None:
    try:
        cells[:_SAMPLE].cast(pa.float64())  # A failing cast is slow, so let it fail early.
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _with_plain_minus(cells: Column, ledger: bool) -> Column:
    """A typeset minus sign and, with `ledger`, the (5) and 5- of accounts, all as -5."""
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    amount = rf"[$€£¥]?[0-9][0-9.,{_GAPS}]*[%$€£¥]?"
    return (
        pc.replace_substring_regex(cells, rf"^(?:\(({amount})\)|({amount})-)$", r"-\1\2") if ledger else cells
    )


def _without_unit(cells: Column) -> Column | None:
    """The bare numbers, if all have one unit: $5, 12% or 3 kg."""
    first = _WITH_UNIT.fullmatch(next(iter(cells.drop_null()[:1].to_pylist()), ""))
    if not first or not (first["before"] or first["after"]):
        return None
    before, after = (re.escape(first[side] or "") for side in ("before", "after"))
    pattern = rf"^(-?){before}({LOOKS_NUMERIC.pattern}){after}$"
    if not pc.all(pc.match_substring_regex(cells, pattern)).as_py():
        return None
    return pc.replace_substring_regex(cells, pattern, r"\1\2")


def _read(cells: Column, mark: str) -> Column | None:
    """The numbers, if every cell is one with the decimal `mark` and well-placed thousands separators."""
    groups = _GAPS + ("," if mark == "." else ".")
    grouped = pc.match_substring_regex(cells, f"[{groups}]")
    if pc.any(grouped).as_py():
        proper = rf"^[+-]?[1-9]\d{{0,2}}([{groups}]\d{{3}})+([{mark}]\d*)?$"
        if not pc.all(pc.match_substring_regex(cells.filter(grouped), proper)).as_py():
            return None
        cells = pc.replace_substring_regex(cells, f"[{groups}]", "")
    return _cast(pc.replace_substring(cells, mark, ".") if mark != "." else cells)


def _readings(cells: Column) -> dict[str, Column]:
    """The column's numbers under each decimal mark that fits it."""
    if (plain := _cast(cells)) is not None:
        return {".": plain}
    marks = [mark for mark in ".," if _read(cells[:_SAMPLE], mark) is not None]
    return {mark: numbers for mark in marks if (numbers := _read(cells, mark)) is not None}


def _settle_marks(
    cells: dict[str, Column], readings: dict[str, dict[str, Column]], separator: str, notes: list[str]
) -> dict[str, Column]:
    for name, found in readings.items():
        if "," not in found and (numbers := _read(cells[name], ",")) is not None:
            found[","] = numbers
    proven = {next(iter(found)) for found in readings.values() if len(found) == 1}
    settled = {}
    for name, found in readings.items():
        differ = pc.not_equal(found["."], found[","]) if len(found) == 2 else None
        if differ is None or not pc.any(differ).as_py():
            settled[name] = next(iter(found.values()))
        elif len(proven) == 1:
            settled[name] = found[next(iter(proven))]
        elif not proven and separator == ";":
            proven, settled[name] = {","}, found[","]
            notes.append("commas are read as decimal marks, as is usual between semicolons")
        else:
            row = pc.index(differ, True).as_py()
            raise TableError(
                f"{cells[name][row].as_py()!r} in column {name!r}, data row {row + 1}, may mean "
                f"{found['.'][row].as_py():g} or {found[','][row].as_py():g}; "
                "save the file with decimal points and without thousands separators"
            )
    return settled


def _judge_mixture(name: str, cells: Column, refuse: bool) -> list[str]:
    """A few words among numbers are damage. Many make a column of categories, and the user hears of it."""
    numeric = pc.match_substring_regex(cells, f"^(?:{LOOKS_NUMERIC.pattern})$")
    numbers = pc.sum(numeric, min_count=0).as_py()
    words = len(cells) - cells.null_count - numbers
    if not numbers:
        return []
    if words:
        row = pc.index(numeric, False).as_py()
    else:
        points = pc.match_substring(cells, ".")
        commas = pc.match_substring(cells, ",")
        if not (pc.any(points).as_py() and pc.any(commas).as_py()):
            return []  # Dotted dates, addresses, versions.
        row = pc.index(min(points, commas, key=lambda found: pc.sum(found).as_py()), True).as_py()
    value = f"{cells[row].as_py()[:40]!r} in data row {row + 1}"
    if refuse and words < numbers and words <= max(1, numbers // 9):
        fault = "is not one" if words else "is not written like the rest"
        raise TableError(f"column {name!r} holds numbers, but {value} {fault}; correct that cell{OR_FLAGS}")
    return [f"column {name!r} is read as text because of {value}"]
