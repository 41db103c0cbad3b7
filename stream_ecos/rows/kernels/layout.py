"""The records and constants that the compiled reading shares with the Python around it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_njit: Any = njit
kernel: Callable[[Callable[..., Any]], Any] = _njit(**OPTIONS, no_cpython_wrapper=True)
"""Compiles a function that allocates no array, raises nothing, and is called only by other kernels."""
inlined: Callable[[Callable[..., Any]], Any] = _njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)

# The kinds of field. A value looks like one of the first five, or like one of the last two.
MISSING, NUMBER, CATEGORY, TIME, TEXT, IGNORE = range(6)
PHRASE = 6  # a category of several words
WORD_SET = 7

# Where a field's kind came from.
INFERRED, DECLARED, FORMAT_1 = range(3)

VALUE = np.dtype(
    [
        ("name", np.int64),  # its hash
        ("cell", np.float64),  # the number or time, if it is one
        ("start", np.int64),  # of its UTF-8 in the batch's text
        ("size", np.int32),  # 0 if it did not come as text
        ("slot", np.int32),  # of its field in the table of fields, or one of the marks below
        ("look", np.int8),
    ],
    align=True,
)
STRAY, NEWCOMER, RECURRING, MISREAD = -1, -2, -3, -4
"""A name without a field: one that goes to terms, one that gets a field on sight, and one that has earned it.

The last marks a value of the wrong kind, to be warned of.
"""

FIELD = np.dtype(
    [("name", np.int64), ("number", np.int32), ("column", np.int16), ("kind", np.int8), ("origin", np.int8)]
)
"""A slot in an open-addressed table. An empty one has the kind MISSING."""

EVIDENCE = np.dtype(
    [
        ("fits", np.int16),  # values of the field's kind, up to LASTING
        ("doubt", np.int16),  # MISFIT for each value of another kind, less something for each that fits
        ("idle", np.int16),  # sweeps since the last value
        ("sparse", np.int8),  # 1 while the field is unproven and has held only amounts
        ("rival", np.int8),  # the kind of the last misfit
        ("word", np.int32),  # the code of the last word
        ("freshness", np.int32),  # up for each category that is new, and further down for each that is not
    ]
)
PROVEN, LASTING, MISFIT = 16, 500, 12
SWEEP = 256  # learned rows between looks for fields that have not recurred
UNREPEATED = 4096  # the freshness from which a field is warned of

CANDIDATE = np.dtype([("name", np.int64), ("clock", np.int64), ("score", np.float64)])
CANDIDATES = 1024

LARGEST_AMOUNT = 64.0
"""Sparse rows hold counts and weights from 0 up to this."""
SPARSE = 16  # the crowding from which a stream counts as sparse

# The tally: an int64 array.
CLOCK, CROWDING, ROOM, HAS_TERMS = range(4)
COUNTS = ("kind_changes", "wrong_kind", "columns_freed", "names_over_limit", "unknown_rows")
KIND_CHANGES, WRONG_KIND, COLUMNS_FREED, NAMES_OVER_LIMIT, UNKNOWN_ROWS = range(4, 9)
TALLY = 9

# Why the compiled reading handed back to Python, as bits. The first four come before a row, the rest after.
NOT_FLAT, NO_ROOM, UNPREPARED, UNKNOWN = 1, 2, 4, 8
REVISE, TURNED_SPARSE, NEVER_REPEATS, WARN = 16, 32, 64, 128
BEFORE_ROW = NOT_FLAT | NO_ROOM | UNPREPARED | UNKNOWN
REASON_BITS = 8
