"""A file's labels, a part at a time."""

import math
import unicodedata
from typing import Any

import pyarrow as pa

from stream_ecos.rows import flatten
from stream_ecos.rows.nesting import WordSet
from stream_ecos.rows.spellings import NO_LABEL_WORDS
from stream_ecos.tables.errors import TableError
from stream_ecos.tables.spelling import typed

NESTED_LABEL = "a label is a list or an object; name another column with --label"


class Labels:
    """`untyped` labels are CSV's text. They are numbers or booleans if all in the first part that has any are."""

    def __init__(self, untyped: bool, notes: list[str]) -> None:
        self._untyped, self._notes = untyped, notes
        self._are_text: bool | None = None
        self._spellings: dict[str, str] = {}

    def read(self, values: list[Any]) -> list[Any]:
        if not {list, dict, WordSet}.isdisjoint(map(type, values)):
            raise TableError(NESTED_LABEL)
        meanings = dict.fromkeys(values)
        meanings = (
            self._parsed(list(meanings)) if self._untyped else {v: flatten({0: v}).get(0) for v in meanings}
        )
        numbers = [label for label in meanings.values() if type(label) is float and label == label]
        if not all(map(math.isfinite, numbers)):
            raise TableError("a label is not a finite number")
        whole = all(number.is_integer() and abs(number) < 2**53 for number in numbers)
        for value, label in meanings.items():
            if type(value) is int:
                meanings[value] = value
            elif type(label) is float:
                meanings[value] = None if label != label else int(label) if whole else label
            elif type(label) is str:
                self._compare(label)
        return [meanings[value] for value in values]

    def _parsed(self, cells: list[str]) -> dict[Any, Any]:
        given = [cell for cell in cells if cell and cell.lower() not in NO_LABEL_WORDS]
        parsed = typed(pa.chunked_array([given], pa.string())).to_pylist()
        if self._are_text is None and given:
            self._are_text = any(isinstance(label, str) for label in parsed) or any(
                label is None and "inf" not in cell.lower() for cell, label in zip(given, parsed, strict=True)
            )
        if self._are_text:
            return {cell: unicodedata.normalize("NFC", cell) or None for cell in cells}
        return dict.fromkeys(cells) | {cell: _scalar(cell) for cell in given}

    def _compare(self, label: str) -> None:
        if len(label) > 1 and len(self._spellings) < 10_000:
            spelling = unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")
            if (first := self._spellings.setdefault(spelling, label)) != label:
                self._notes.append(f"the labels {first!r} and {label!r} count as two classes")


def _scalar(cell: str) -> Any:
    try:
        return float(cell)
    except ValueError:
        return {"true": True, "false": False}.get(cell.lower(), cell)
