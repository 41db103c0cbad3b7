"""Formats that are read a record at a time: JSON Lines and ARFF."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, takewhile
from typing import Any, TextIO

from pydantic_core import from_json  # Fast, and it takes NaN as Python writes it.

from stream_ecos.errors import InputError
from stream_ecos.rows import flatten
from stream_ecos.tables.blocks import Records
from stream_ecos.tables.errors import TableError

_PART_ROWS, _PART_VALUES = 8192, 1 << 19
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+(?:'(.+?)'|"(.+?)"|(\S+))\s*(.*?)\s*""")
_JAVA_DATES = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    "'": "",
}


def _in_parts(rows: Iterable[dict[str, Any]]) -> Iterator[Records]:
    part, values = [], 0
    for row in rows:
        part.append(row)
        values += len(row)
        if len(part) == _PART_ROWS or values >= _PART_VALUES:
            yield Records(part)
            part, values = [], 0
    if part:
        yield Records(part)


def read_json(file: TextIO, dropped: set[str]) -> Iterator[Records]:
    """On each line an object, an array of them or a batch record; or one array over many lines."""
    return _in_parts(_json_rows(file, dropped))


def _json_rows(file: TextIO, dropped: set[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(file, 1):
        if line.isspace():
            continue
        whole = line.lstrip().startswith("[") and not line.rstrip().endswith("]")
        where = "it" if whole else f"line {number}"
        try:
            parsed = from_json(line + file.read() if whole else line)
        except ValueError as error:
            raise TableError(
                f"{where} is not JSON: {error if whole else str(error).replace('line 1 ', '')}"
            ) from error
        for item in parsed if isinstance(parsed, list) else [parsed]:
            if isinstance(item, str) and item.lstrip().startswith("{"):
                raise TableError(f"{where} is JSON that was encoded twice; encode each record once")
            if not isinstance(item, dict):
                raise TableError(f"{where} holds {str(item)[:40]} where an object belongs")
            try:
                for record in _unbatched(item):
                    left_out = {name: record[name] for name in dropped if name in record}
                    yield flatten(record, dropped) | left_out
            except InputError as error:
                raise TableError(f"in {where}, {error}") from error


def _unbatched(record: dict[str, Any]) -> list[dict[str, Any]]:
    rows = record.get("features")
    if not (isinstance(rows, list) and rows and isinstance(rows[0], list | dict)):
        return [record]
    fields = {
        name: record[plural] for name in ("label", "id") if record.get(plural := f"{name}s") is not None
    }
    if any(not isinstance(column, list) or len(column) != len(rows) for column in fields.values()):
        raise TableError("a batch's labels and ids must be lists as long as its features")
    return [
        dict(zip(("features", *fields), row, strict=True)) for row in zip(rows, *fields.values(), strict=True)
    ]


def read_arff(file: TextIO, kinds: dict[str, str]) -> Iterator[Records]:
    """Nominal attributes are added to `kinds`."""
    head = list(takewhile(lambda line: line.strip().lower() != "@data", file))
    found = filter(None, map(_ATTRIBUTE.fullmatch, head))
    types = {match[1] or match[2] or match[3]: match[4] for match in found}
    if not types:
        raise TableError("it lacks the @attribute lines of an ARFF file")
    kinds |= {
        name: "category"
        for name, kind in types.items()
        if kind.startswith("{") and re.search(r"[{,]\W*\d", kind)
    }
    return _in_parts(_arff_rows(file, types, len(head) + 2))


def _arff_rows(file: TextIO, types: dict[str, str], first_line: int) -> Iterator[dict[str, Any]]:
    from river.stream import iter_arff

    lines = (
        (n, line.strip()) for n, line in enumerate(file, first_line) if line.strip()[:1] not in ("", "%")
    )
    if not (first := next(lines, None)):
        return
    (number, line), places = first, [f"attribute_{i}" for i in range(len(types))]

    def cleaned() -> Iterator[str]:
        nonlocal number, line
        for name, kind in zip(
            places, types.values(), strict=True
        ):  # Dates come back as text, whatever format is declared.
            yield f"@attribute {name} {'date yyyy' if kind.lower().startswith('date') else kind}\n"
        yield "@data\n"
        for number, line in chain([first], lines):  # noqa: B007 (they are kept for the error's message)
            # MOA ends each row with a comma, and Weka takes tabs between values.
            yield (
                line.removesuffix(",") if "," in line or line[0] == "{" else re.sub("\t+", ",", line)
            ) + "\n"

    dates = {
        name: re.sub("|".join(_JAVA_DATES), lambda part: _JAVA_DATES[part[0]], form)
        for name, kind in types.items()
        if kind.lower().startswith("date")
        and (form := kind[4:].strip(" \t\"'"))
        and not form.startswith("yyyy-MM-dd")
    }
    try:
        # Only as targets do a sparse row's absent values come back as the zeros that they stand for.
        rows: Any = iter_arff(cleaned(), target=places, sparse=line.startswith("{"))  # type: ignore[arg-type]
        for _, values in rows:
            row = dict(zip(types, map(values.get, places), strict=True))
            yield row | {
                n: datetime.strptime(row[n], form).isoformat() for n, form in dates.items() if row[n]
            }
    except UnicodeError:
        raise
    except (ValueError, OSError, NotImplementedError) as error:
        raise TableError(
            f"line {number}, {line[:60]!r}: {str(error) or 'it does not match the attributes'}"
        ) from error
