"""Hashing text: a category's code, and the terms of running text."""

import math
import unicodedata
from typing import Any

import numpy as np
from numba import int64

from stream_ecos.rows.cells import FORMAT_1_MARK, SHORT_CODE
from stream_ecos.rows.kernels import cpython as py
from stream_ecos.rows.kernels.layout import NUMBER, TIME, inlined, kernel
from stream_ecos.rows.kernels.looks import is_digit, seconds_of
from stream_ecos.rows.kernels.scan import finish, fold

_SHOWN_BYTES = 200  # of a category, kept for explanations
_PREFIX = 4
_WORD, _PAIR, _START = 1, 2, 3
_FIRST_IDEOGRAPH, _HANGUL = 0x3040, (0xAC00, 0xD7A3)
_POINT, _ZERO = b".0"


def _crc_table() -> np.ndarray:
    table = np.arange(256)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * 0xEDB88320
    return table


def _letters() -> np.ndarray:
    """Each character below the ideographs in lower case, or 0 if it is no part of a word."""
    characters = map(chr, range(_FIRST_IDEOGRAPH))
    return np.array(
        [ord(c.lower()[0]) if c == "_" or unicodedata.category(c)[0] in "LMN" else 0 for c in characters],
        np.uint16,
    )


_CRC, _LETTERS = _crc_table(), _letters()


@inlined
def _code(word: np.ndarray) -> int:
    """`cells.category_code`."""
    forward = backward = 0xFFFFFFFF
    for i in range(len(word)):
        forward = _CRC[(forward ^ word[i]) & 0xFF] ^ (forward >> 8)
        backward = _CRC[(backward ^ word[len(word) - 1 - i]) & 0xFF] ^ (backward >> 8)
    return (~backward & SHORT_CODE) << 24 | (~forward & SHORT_CODE)


@inlined
def _spells_itself(value: Any, word: np.ndarray) -> bool:
    """Whether text stays as it is. "270.0" is the category 270, but "007" and "1.10" are not 7 and 1.1."""
    if value.look != NUMBER:
        return value.look != TIME
    if word[-1] == _ZERO:
        return len(word) < 2 or word[-2] != _POINT
    for byte in word:  # noqa: SIM110 (numba has no all())
        if not is_digit(byte):
            return False
    return True


@kernel
def category_of(value: Any, text: np.ndarray, format_1: bool, texts: int) -> tuple[int, bool]:
    """The value's code as a category, and whether `texts` had it. That dict, if given, has it afterwards."""
    word, spelled, size_at = text[value.start : value.start + value.size], 0, py.new_word()
    if not (value.size and (format_1 or _spells_itself(value, word))):
        number = seconds_of(value.cell) if value.look == TIME else value.cell
        whole = abs(number) < 2.0**63 and number == math.floor(number)
        boxed = py.new_int(int(number)) if whole else py.new_float(number)
        spelled = py.to_text(boxed)
        py.release(boxed)
        content = py.utf8(spelled, size_at)
        word = py.bytes_at(content, py.word_at(size_at))
    code, known = _code(word), False
    if texts:
        key = py.new_int(code & SHORT_CODE)
        known = py.dict_item(texts, key) != 0
        if not known:
            shown = py.new_text(int64(word.ctypes.data), min(len(word), _SHOWN_BYTES), 0, size_at)
            if shown:
                py.set_dict_item(texts, key, shown)
            py.clear_error()
            py.release(shown)
        py.release(key)
    py.release(spelled)
    return FORMAT_1_MARK | (code & SHORT_CODE) if format_1 else code, known


@inlined
def _character(text: np.ndarray, i: int) -> tuple[int, int]:
    """The code point at `i` in UTF-8, and where the next one is."""
    point, i = int64(text[i]), i + 1
    if point >= 0xC0:
        point &= 0x1F if point < 0xE0 else 0x0F if point < 0xF0 else 0x07
        while i < len(text) and text[i] & 0xC0 == 0x80:
            point, i = point << 6 | (text[i] & 0x3F), i + 1
    return point, i


@kernel
def add_words(text: np.ndarray, field: int, with_starts: bool, hashes: np.ndarray, count: int) -> int:
    """Add each word in lower case, each pair of neighbours and, if asked, each word's first four letters.

    An ideograph or an emoji is a word by itself. There are at most two terms for each byte.
    """
    i, letters, previous, word, start = 0, 0, 0, fold(field, _WORD), 0
    while i < len(text) or letters:
        point, after = _character(text, i) if i < len(text) else (0, i)
        alone = point >= _FIRST_IDEOGRAPH and not _HANGUL[0] <= point <= _HANGUL[1]
        letter = int64(_LETTERS[point]) if point < _FIRST_IDEOGRAPH else point
        if not (alone and letters):
            i = after
            if letter:
                word, letters = fold(word, letter), letters + 1
                start = word if letters == _PREFIX else start
                if not alone:
                    continue
        if letters:
            hashes[count], count = finish(word), count + 1
            if previous:
                hashes[count], count = finish(fold(fold(previous, _PAIR), word)), count + 1
            if with_starts and letters >= _PREFIX:
                hashes[count], count = finish(fold(start, _START)), count + 1
            previous, word, letters = finish(word), fold(field, _WORD), 0
    return count


@kernel
def add_members(members: np.ndarray, field: int, hashes: np.ndarray, count: int) -> int:
    """Add the words of a `WordSet`, each of which ends in a zero byte."""
    word = fold(field, _WORD)
    for byte in members:
        if byte:
            word = fold(word, byte)
        else:
            hashes[count], count, word = finish(word), count + 1, fold(field, _WORD)
    return count
