"""What a user should hear about how their values are read."""

import logging
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from stream_ecos.rows.fields import KIND_NAMES, Fields
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kernels.looks import kind_for
from stream_ecos.rows.spellings import LOCAL_DATE

log = logging.getLogger("stream_ecos.rows")

_LOCAL_NUMBER = re.compile(r"-?([$€£¥] ?\d[\d.,]*|\d[\d.]*,\d[\d.,]*|\d[\d.,]* ?[%$€£¥])")
_TIMELY_NAME = re.compile(r"(^|[._ ])(day|date|time|timestamp|datetime|ts|at)(_ms)?$", re.IGNORECASE)
_SPREADSHEET_DAYS = (32_000, 55_000)  # from 1987 to 2050


def identifier_note(name: Hashable) -> str:
    return f"{name!r} only tells rows apart, so it is no feature; give it a kind to use it"


def unrepeated_notes(fields: Fields, evidence: np.ndarray) -> list[str]:
    return [
        f"{fields.members[number].name!r} hardly ever repeats and holds no words, so nothing is learned from it; "
        "if it is an encoded number or vector, send it decoded, and if it is an id, ignore it"
        for number in np.flatnonzero(evidence["freshness"] >= at.UNREPEATED)
    ]


def _shown(value: Any, text: np.ndarray) -> str:
    return text[value["start"] :][: min(value["size"], 40)].tobytes().decode(errors="ignore")


def misread_notes(row: np.ndarray, names: Iterable[Any], text: np.ndarray) -> Iterator[str]:
    for name, value in zip(names, row, strict=False):
        if value["slot"] == at.MISREAD:
            shown = _shown(value, text)
            what = repr(shown) if shown else f"a {KIND_NAMES[kind_for.py_func(value['look'])]}"
            yield f"{what} is not of the kind that {name!r} holds; such values are read as missing, and counted"


def doubt_about(name: Hashable, value: Any, text: np.ndarray) -> str | None:
    """Of a new field whose first value may be meant as another kind than it has."""
    if value["look"] != at.NUMBER:
        shown = _shown(value, text) if value["look"] in (at.CATEGORY, at.PHRASE) else ""
        plain = (
            "2026-01-19"
            if LOCAL_DATE.fullmatch(shown)
            else "1234.5"
            if _LOCAL_NUMBER.fullmatch(shown)
            else None
        )
        return (
            plain
            and f"{name!r} is read as a category; if {shown!r} is not meant as one, write it like {plain}"
        )
    if type(name) is not str or not _TIMELY_NAME.search(name):
        return None
    if _SPREADSHEET_DAYS[0] < value["cell"] < _SPREADSHEET_DAYS[1] and "da" in name.lower():
        return f"{name!r} is read as a number; if it is a spreadsheet's date, write it like 2026-01-19"
    if value["cell"] > 5e8:
        return f"{name!r} is read as a number; if it counts from 1970, give it the kind time"
    return None
