"""What a value looks like, whichever field it is in: missing, a number, a time, a category or text."""

import math
from typing import Any

import numpy as np
from numba import int64

from stream_ecos.rows.cells import HUGE, PAYLOAD, TIME_TAG, TIME_ZERO
from stream_ecos.rows.kernels import cpython as py
from stream_ecos.rows.kernels.layout import (
    CATEGORY,
    MISSING,
    NUMBER,
    PHRASE,
    TEXT,
    TIME,
    WORD_SET,
    inlined,
    kernel,
)
from stream_ecos.rows.kernels.scan import FIRST_HASH, PRIME, fold
from stream_ecos.rows.spellings import MISSING_WORDS

_TEXT_WORDS, _TEXT_IDEOGRAPHS = 4, 10
_SPACE, _PLUS, _MINUS, _POINT, _COMMA, _COLON, _BAR, _SEMICOLON = b" +-.,:|;"
_E, _T, _Z = b"etz"
_LOWER = 32  # the bit that puts an ASCII letter in lower case
_POWERS = 10.0 ** np.arange(16)
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def _hashed(word: str) -> int:
    state = FIRST_HASH
    for byte in word.encode():
        state = (state ^ (byte | _LOWER)) * PRIME
    return (state + 2**63) % 2**64 - 2**63


_MISSING = np.array([_hashed(word) for word in MISSING_WORDS])
_TRUE, _FALSE, _UTC = _hashed("true"), _hashed("false"), _hashed(" utc")
_LONGEST_WORD = max(map(len, MISSING_WORDS))


@inlined
def bits_of(cell: float) -> int:
    return np.float64(cell).view(np.int64)  # type: ignore[return-value]


@inlined
def cell_of(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inlined
def time_cell(milliseconds: int) -> float:
    """Missing beyond the year 6400, where only stand-ins for "never" are found."""
    return cell_of(TIME_TAG | (milliseconds + TIME_ZERO)) if abs(milliseconds) < TIME_ZERO else math.nan


@inlined
def seconds_of(cell: float) -> float:
    return ((bits_of(cell) & PAYLOAD) - TIME_ZERO) / 1000


@inlined
def time_of_number(number: float) -> float:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970: the first that falls before the year 5138."""
    size = abs(number)
    if size < 1e11:
        return time_cell(math.floor(number * 1000 + 0.5))
    return time_cell(
        math.floor(min(max(number / (1 if size < 1e14 else 1e3 if size < 1e17 else 1e6), -1e18), 1e18))
    )


@inlined
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@inlined
def _folded(word: np.ndarray) -> int:
    state = FIRST_HASH
    for byte in word:
        state = fold(state, byte | _LOWER)
    return state


@kernel
def _digits(word: np.ndarray, start: int, count: int) -> int:
    """The number that so many digits spell, or -1."""
    number = 0
    for i in range(start, start + count):
        if i >= len(word) or not is_digit(word[i]):
            return -1
        number = number * 10 + word[i] - 48
    return number


_NO_TIME = -(2**62)


@inlined
def _milliseconds(word: np.ndarray) -> int:
    """Of ISO 8601's 2026-01-19, with T22:09, :37, .5 and Z or +01:00 if it has them. No zone means UTC."""
    size, zero, two = len(word), int64(0), int64(2)
    year, month, day = (
        _digits(word, zero, two + 2),
        _digits(word, zero + 5, two),
        _digits(word, zero + 8, two),
    )
    if year < 0 or not 1 <= month <= 12:
        return _NO_TIME
    leap = int(year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + leap * (month == 2):
        return _NO_TIME
    past = year - 1
    days = (
        past * 365
        + past // 4
        - past // 100
        + past // 400
        + _DAYS_BEFORE[month - 1]
        + leap * (month > 2)
        + day
    )
    total = (days - 719_163) * 86_400_000
    if size == 10:
        return total
    hour, minute, i = _digits(word, zero + 11, two), _digits(word, zero + 14, two), zero + 16
    if not (0 <= hour <= 24 and 0 <= minute < 60 and word[13] == _COLON):
        return _NO_TIME
    if word[10] | _LOWER != _T and word[10] != _SPACE:
        return _NO_TIME
    total += (hour * 60 + minute) * 60_000
    if i < size and word[i] == _COLON:
        second = _digits(word, i + 1, two)
        if not 0 <= second <= 60:
            return _NO_TIME
        total, i = total + second * 1000, i + 3
        if i < size and (word[i] == _POINT or word[i] == _COMMA):
            worth, i = 100, i + 1
            while i < size and is_digit(word[i]):
                total, worth, i = total + (word[i] - 48) * worth, worth // 10, i + 1
    if i == size or (i == size - 1 and word[i] | _LOWER == _Z) or _folded(word[i:]) == _UTC:
        return total
    i += word[i] == _SPACE
    hours, rest = _digits(word, i + 1, two), size - i - 3
    minutes = _digits(word, size - 2, two) if rest == 2 or (rest == 3 and word[size - 3] == _COLON) else -rest
    if not (0 <= hours < 24 and 0 <= minutes < 60 and (word[i] == _PLUS or word[i] == _MINUS)):
        return _NO_TIME
    return total + (hours * 60 + minutes) * (60_000 if word[i] == _MINUS else -60_000)


@inlined
def _number(text: np.ndarray, start: int, stop: int) -> float:
    """The decimal number that the text is, correctly rounded, or NaN. A byte must follow the text."""
    i = start + (text[start] == _PLUS or text[start] == _MINUS)
    whole, digits, point = 0.0, 0, -1
    while i < stop and (is_digit(text[i]) or (text[i] == _POINT and point < 0)):
        if text[i] == _POINT:
            point = digits
        else:
            whole, digits = whole * 10 + (text[i] - 48.0), digits + 1
        i += 1
    if not digits or (i < stop and text[i] | _LOWER != _E):
        return math.nan
    if i == stop and digits < len(_POWERS):  # Both are exact, so their quotient is correctly rounded.
        return (-whole if text[start] == _MINUS else whole) / _POWERS[0 if point < 0 else digits - point]
    after, end_at, address = text[stop], py.new_word(), int64(text.ctypes.data)
    text[stop] = 0
    number = py.parse_float(address + start, end_at, 0)
    text[stop] = after
    return number if py.word_at(end_at) == address + stop else math.nan


@inlined
def _wordiness(word: np.ndarray) -> int:
    spaced, listed, ideographs, previous = 0, 0, 0, _SPACE
    for byte in word:
        if byte >= 0xC3 or 97 <= (byte | _LOWER) <= 122:
            spaced += previous <= _SPACE
            listed += (previous == _BAR) | (previous == _COMMA) | (previous == _SEMICOLON)
            ideographs += 0xE3 <= byte <= 0xE9
        previous = _SPACE if previous == 0xC2 and byte == 0xA0 else int(byte)  # a no-break space
    if spaced >= _TEXT_WORDS or ideographs >= _TEXT_IDEOGRAPHS:
        return TEXT
    return PHRASE if spaced + listed > 1 else CATEGORY


@kernel
def _look_at_text(value: Any, text: np.ndarray) -> int:
    start, stop = value.start, value.start + value.size
    while start < stop and text[start] <= _SPACE:
        start += 1
    while start < stop and text[stop - 1] <= _SPACE:
        stop -= 1
    word = text[start:stop]
    if start == stop:
        value.size = 0
        return MISSING
    if len(word) >= 10 and word[4] == _MINUS and word[7] == _MINUS:
        milliseconds = _milliseconds(word)
        if milliseconds != _NO_TIME:
            value.cell = time_cell(milliseconds)
            return TIME if abs(milliseconds) < TIME_ZERO else MISSING
    number = _number(text, start, stop)
    if number == number:
        value.cell = number
        return NUMBER if abs(number) < HUGE else MISSING
    if len(word) <= _LONGEST_WORD:
        spelling = _folded(word)
        if (spelling == _TRUE) | (spelling == _FALSE):
            value.cell = 1.0 if spelling == _TRUE else 0.0
            return NUMBER
        for missing in _MISSING:
            if spelling == missing:
                return MISSING
    return _wordiness(word)


@inlined
def look_at(value: Any, text: np.ndarray) -> None:
    """Set the value's look and, if it is a number or a time in text, its cell."""
    if not value.size:
        is_time = bits_of(value.cell) & ~PAYLOAD == TIME_TAG
        value.look = NUMBER if abs(value.cell) < HUGE else TIME if is_time else MISSING
    elif value.look == MISSING:
        value.look = _look_at_text(value, text)


@inlined
def kind_for(look: int) -> int:
    return CATEGORY if look == PHRASE else TEXT if look == WORD_SET else look
