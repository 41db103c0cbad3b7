"""From flat dicts to an array of values, with their text copied out. No model has a part in this."""

import math
from typing import Any

import numpy as np
from numba import int64, uint64

from stream_ecos.rows.kernels import cpython as py
from stream_ecos.rows.kernels.layout import MISSING, WORD_SET, inlined, kernel
from stream_ecos.rows.limits import EXACT_INTEGERS, MAX_NAME, MAX_TEXT_BYTES, MAX_VALUES

FIRST_HASH, PRIME, _SCRAMBLER = 0x4BF29CE484222325, 0x100000001B3, 0x2545F4914F6CDD1D
_FIRST_COMBINING = 0xCC  # UTF-8 without a byte from here on is in composed form already


@inlined
def _wrapped_product(a: int, b: int) -> Any:
    """The compiler assumes that a signed product never overflows."""
    return int64(uint64(a) * uint64(b))


@inlined
def fold(state: int, part: int) -> int:
    """A step of the hash FNV-1a. Saved models depend on these hashes."""
    return _wrapped_product(state ^ part, PRIME)


@inlined
def finish(state: int) -> int:
    """A hash whose every bit depends on all that was folded in."""
    state = _wrapped_product(state ^ ((state >> 32) & 0xFFFFFFFF), _SCRAMBLER)
    return state ^ ((state >> 32) & 0xFFFFFFFF)


@inlined
def _hash_digits(number: int) -> int:
    state, power = FIRST_HASH, 1
    while power <= number // 10:
        power *= 10
    while power > 1:
        state = fold(state, 48 + number // power)
        number %= power
        power //= 10
    return fold(state, 48 + number)


@kernel
def scan_row(
    row: int, flattened: bool, values: np.ndarray, count: int, text: np.ndarray, used: int
) -> tuple[int, int]:
    """Add a dict's values, and return how many values and bytes there now are, even if they did not fit.

    The count is -1 if the row must go through `flatten` first.
    """
    if not py.type_flags(py.type_of(row)) & py.DICT_FLAG:
        return -1, 0
    position, key_at, item_at = py.new_word(), py.new_word(), py.new_word()
    size_at, content_at, overflow_at = py.new_word(), py.new_word(), py.new_word()
    limit = count + MAX_VALUES
    while py.dict_next(row, position, key_at, item_at):
        key, item = py.word_at(key_at), py.word_at(item_at)
        flags = py.type_flags(py.type_of(key))
        name = FIRST_HASH
        if flags & py.STR_FLAG:
            content = py.utf8(key, size_at)
            if not content or (py.word_at(size_at) > MAX_NAME and not flattened):
                py.clear_error()
                return -1, 0
            for byte in py.bytes_at(content, py.word_at(size_at)):
                name = fold(name, byte)
        else:
            index = py.int_value(key, overflow_at) if flags & py.INT_FLAG else -1
            if index < 0:
                return -1, 0
            name = _hash_digits(index)

        cell, size, look, kind = math.nan, 0, MISSING, py.type_of(item)
        flags = 0 if kind == py.float_type() else py.type_flags(kind)
        if flags & py.INT_FLAG:
            cell = float(py.int_value(item, overflow_at))
            if py.word_at(overflow_at) or abs(cell) >= EXACT_INTEGERS:
                return -1, 0
        elif flags & py.STR_FLAG or (flattened and flags & py.BYTES_FLAG):
            if flags & py.STR_FLAG:
                content = py.utf8(item, size_at)
            else:
                py.bytes_content(item, content_at, size_at)
                content, look = py.word_at(content_at), WORD_SET
            size = py.word_at(size_at)
            if not content or size > MAX_TEXT_BYTES:
                py.clear_error()
                return -1, 0
            if used + size < len(text):
                source, target, highest = py.bytes_at(content, size), text[used:], 0
                for i in range(size):
                    target[i] = source[i]
                    highest = max(highest, source[i])
                if highest >= _FIRST_COMBINING and not flattened:
                    return -1, 0
        elif kind == py.float_type() or py.is_subtype(kind, py.float_type()):
            cell = py.float_value(item)
        elif item != py.none():
            return -1, 0

        if count == limit:
            return -1, 0
        if count < len(values):
            value = values[count]
            value.name, value.cell, value.start, value.size, value.look = finish(name), cell, used, size, look
        count += 1
        used += size
    return count, used
