"""From values to cells and terms, a row at a time, until a model's fields must change."""

import functools
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import int32, int64

from stream_ecos.machine import cached_kernel
from stream_ecos.rows.cells import CATEGORY_TAG
from stream_ecos.rows.kernels import cpython as py
from stream_ecos.rows.kernels import evidence as judge
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kernels.layout import CATEGORY, MISSING, NUMBER, TEXT, TIME, WORD_SET, inlined, kernel
from stream_ecos.rows.kernels.looks import cell_of, kind_for, look_at, seconds_of, time_of_number
from stream_ecos.rows.kernels.scan import finish, fold, scan_row
from stream_ecos.rows.kernels.words import add_members, add_words, category_of


@inlined
def _find(fields: np.ndarray, name: int) -> int:
    slot = name & (len(fields) - 1)
    while fields[slot].kind != MISSING:
        if fields[slot].name == name:
            return slot
        slot = (slot + 1) & (len(fields) - 1)
    return at.STRAY


@inlined
def _match(
    row: np.ndarray, text: np.ndarray, fields: np.ndarray, prepared: bool
) -> tuple[int, int, int, int]:
    """Find each value's look and field. Counts the known, the strays, those that await a column, and the terms."""
    known, strays, waiting, terms = 0, 0, 0, len(row)
    for value in row:
        look_at(value, text)
        terms += 2 * value.size
        slot = _find(fields, value.name)
        if slot >= 0:
            field = fields[slot]
            known += field.kind != at.IGNORE
            waiting += field.column < 0 and field.kind < TEXT and value.look != MISSING
            value.slot = slot
        else:
            strays += value.look != MISSING
            value.slot = at.NEWCOMER if prepared and value.slot == at.NEWCOMER else at.STRAY
    return known, strays, waiting, terms


@inlined
def _is_trained(evidence: np.ndarray, tally: np.ndarray) -> bool:
    """Whether a row without any known name is a surprise."""
    if tally[at.CROWDING] < at.SPARSE:
        for each in evidence:
            if each.fits >= at.PROVEN:
                return True
    return False


@kernel
def _read_value(
    value: Any, text: np.ndarray, kind: int, origin: int, texts: int, hashes: np.ndarray, count: int
) -> tuple[float, int, int, bool, int]:
    """The value in a field of that kind: its cell, the kind that it speaks for, its code if it is a word,
    whether that has been seen, and the new count of terms."""
    look, cell, code, seen = value.look, math.nan, 0, False
    word, speaks_for = text[value.start : value.start + value.size], kind_for(look)
    if look == WORD_SET:
        count = add_members(word, value.name, hashes, count) if kind == TEXT else count
    elif kind == TEXT and look != NUMBER and look != TIME:
        count = add_words(word, value.name, kind == TEXT, hashes, count)
    elif kind == speaks_for and kind != CATEGORY:
        cell = value.cell
    elif kind == TIME and look == NUMBER and origin == at.DECLARED:
        cell, speaks_for = time_of_number(value.cell), TIME
    elif kind == NUMBER and look == TIME and origin != at.INFERRED:
        cell, speaks_for = seconds_of(value.cell), NUMBER
    elif (kind == CATEGORY) | (kind == TEXT) or (look != NUMBER and look != TIME):
        code, seen = category_of(value, text, origin == at.FORMAT_1, texts if kind == CATEGORY else 0)
        if kind == TEXT:
            hashes[count], count = finish(fold(value.name, code)), count + 1
        elif kind == CATEGORY:
            cell = cell_of(CATEGORY_TAG | code)
            if origin == at.FORMAT_1 and value.size:
                speaks_for = CATEGORY
            elif origin == at.INFERRED and (look == at.PHRASE or look == TEXT):
                count, seen = add_words(word, value.name, kind == TEXT, hashes, count), True
    return cell, speaks_for, code, seen, count


@inlined
def _fill(
    row: np.ndarray,
    text: np.ndarray,
    learn: bool,
    fields: np.ndarray,
    evidence: np.ndarray,
    tally: np.ndarray,
    candidates: np.ndarray,
    texts: int,
    cells: np.ndarray,
    hashes: np.ndarray,
    amounts: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Write a row's cells and terms, and weigh it if it is learned. Returns the count of terms, and reasons."""
    reasons, crowded = 0, False
    for i in range(len(cells)):
        cells[i] = math.nan
    for value in row:
        kind, origin, column = int64(kind_for(value.look)), int64(at.INFERRED), -1
        if value.slot >= 0:
            field = fields[value.slot]
            kind, origin, column = int64(field.kind), int64(field.origin), field.column
            if kind == NUMBER and value.look == NUMBER and column >= 0:
                cells[column] = value.cell
                if learn and (evidence[field.number].fits < at.LASTING or evidence[field.number].doubt):
                    judge.weigh_fit(evidence[field.number], NUMBER, value, 0)
                continue
        if kind == at.IGNORE or (value.look == MISSING and not (kind == CATEGORY and value.size)):
            continue
        if value.slot == at.STRAY:
            if learn:
                crowded |= judge.is_amount(value)
                reasons |= judge.follow(value, candidates, tally)
            if kind == NUMBER:
                hashes[count] = value.name
                amounts[count] = min(max(value.cell, -at.LARGEST_AMOUNT), at.LARGEST_AMOUNT)
                count += value.cell != 0
                continue
            kind = TEXT
        before = count
        cell, speaks_for, code, seen, count = _read_value(
            value, text, kind, origin, texts if learn and column >= 0 else 0, hashes, count
        )
        for i in range(before, count):
            amounts[i] = 1.0
        if column >= 0:
            cells[column] = cell
        if learn and value.slot >= 0 and value.look != MISSING:
            record, word = evidence[fields[value.slot].number], int32(code)
            if speaks_for == TEXT and not tally[at.HAS_TERMS]:
                speaks_for = kind if value.look == WORD_SET else CATEGORY
            if speaks_for == kind or (origin == at.DECLARED and (kind == CATEGORY) | (kind == TEXT)):
                judge.weigh_fit(record, kind, value, word)
                if kind == CATEGORY and origin == at.INFERRED:
                    reasons |= judge.weigh_freshness(
                        record, text[value.start : value.start + value.size], seen
                    )
            else:
                misfit = judge.weigh_misfit(record, kind, speaks_for, word, tally)
                record.doubt *= origin != at.DECLARED
                reasons, value.slot = reasons | misfit, at.MISREAD if misfit & at.WARN else value.slot
        elif learn and value.slot == at.NEWCOMER:
            tally[at.NAMES_OVER_LIMIT] += 1
    return count, reasons | (judge.end_row(crowded, evidence, tally) if learn else 0)


_SOURCES = [
    *Path(__file__).parent.glob("*.py"),
    *(Path(__file__).parents[1] / f"{name}.py" for name in ("cells", "limits", "spellings")),
]


@functools.cache
def compiled() -> tuple[Callable[..., Any], Callable[..., int]]:
    """`scan` and `place`. The first call in an installation compiles them; later processes load a cache."""
    # numba's cache looks only at this file, but also at what a function closes over.
    sources = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_SOURCES)))

    def scan(rows, flattened, values, starts, text):  # type: ignore[no-untyped-def]
        """`scan_row` for each dict of a list."""
        _, count, used = sources, int64(0), int64(0)
        for i in range(len(starts) - 1):
            count, used = scan_row(py.list_item(rows, i), flattened, values, count, text, used)
            if count < 0:
                break
            starts[i + 1] = count
        return count, used

    def place(  # type: ignore[no-untyped-def]
        x, flattened, values, starts, text, learned, prepared,
        fields, evidence, tally, candidates, texts,
        cells, term_starts, hashes, amounts,
    ):  # fmt: skip
        """Read rows until `cells` is full or Python is needed. Returns the rows done, above the reasons.

        With a dict `x`, that is scanned first, as the only row. The first row is `prepared` if Python has
        dealt with what stopped the last call before it.
        """
        _, count = sources, int64(0)
        if x:
            starts[1], used = scan_row(x, flattened, values, count, text, count)
            if starts[1] < 0:
                return at.NOT_FLAT
            if starts[1] > len(values) or used >= len(text):
                return at.NO_ROOM
        for i in range(len(cells)):
            row, learn, ready = values[starts[i] : starts[i + 1]], learned[i], prepared and i == 0
            known, strays, waiting, terms = _match(row, text, fields, ready)
            if count + terms > len(hashes):
                return i << at.REASON_BITS | at.NO_ROOM
            if (strays or waiting) and not ready:
                unknown = not known and _is_trained(evidence, tally)
                newcomers, refused = judge.welcome(row, fields, evidence, tally)
                unprepared = (
                    waiting or (newcomers and tally[at.ROOM] > 0) or (refused and not len(candidates))
                )
                if (learn and unprepared) or (unknown and not tally[at.UNKNOWN_ROWS]):
                    return (
                        i << at.REASON_BITS | (at.UNPREPARED if learn else 0) | (at.UNKNOWN if unknown else 0)
                    )
                tally[at.UNKNOWN_ROWS] += unknown
            count, reasons = _fill(
                row, text, learn, fields, evidence, tally, candidates, texts, cells[i], hashes, amounts, count
            )
            term_starts[i + 1] = count
            if reasons:
                return (i + 1) << at.REASON_BITS | reasons
        return len(cells) << at.REASON_BITS

    def array(kind: Any) -> Any:
        return numba.from_dtype(np.dtype(kind))[::1]

    jit: Any = functools.partial(cached_kernel, nogil=False, **at.OPTIONS)
    batch = (numba.intp, numba.boolean, array(at.VALUE), array(np.int64), array(np.uint8))
    model = (array(at.FIELD), array(at.EVIDENCE), array(np.int64), array(at.CANDIDATE), numba.intp)
    piece = (numba.float64[:, ::1], array(np.int64), array(np.int64), array(np.float64))
    return jit(scan).compile(batch), jit(place).compile(
        (*batch, array(np.bool_), numba.boolean, *model, *piece)
    )
