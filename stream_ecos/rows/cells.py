"""What the reading hands to a network: a float64 cell for each column, and hashed terms beside them.

A cell says what it is. A number is itself and a missing value is NaN. A category and a time are quiet NaNs
whose top 16 bits are a tag, and whose other 48 hold the category's hash or the time.
"""

import struct
import zlib
from typing import NamedTuple

import numpy as np

HUGE = 1e300
"""Beyond this, a difference could overflow, so a number counts as missing."""

PAYLOAD = 2**48 - 1
CATEGORY_TAG, TIME_TAG = 0x7FFC << 48, 0x7FFD << 48
TIME_ZERO = 2**47
"""The payload of 1970-01-01T00:00Z. Times count in milliseconds."""
SHORT_CODE = 0xFFFFFF
"""The part of a category's code that is exact in float32, and all that format 1 held."""
FORMAT_1_MARK = 0xA7E0 << 32
"""What stands above the short code in the fields of a format-1 model."""

_BITS, _CELL = struct.Struct("<q"), struct.Struct("<d")


class Terms(NamedTuple):
    """The words and other sparse names of a batch. Row i has those from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray  # int64, one more than there are rows
    hashes: np.ndarray  # int64, of the field and the term together
    amounts: np.ndarray  # float64; 1 for a word


class Piece(NamedTuple):
    """The rows from `start` to `stop` of a batch, between which a model's columns do not change."""

    start: int
    stop: int
    cells: np.ndarray
    """Rows by columns. It may be the caller's own array, so leave it as it is."""
    terms: Terms
    clear: tuple[int, ...] = ()
    """The columns that the network must forget after these rows."""


def category_code(text: str) -> int:
    """48 bits: 24 from the CRC-32 of the text backward, above 24 from that of the text."""
    data = text.encode()
    return (zlib.crc32(data[::-1]) & SHORT_CODE) << 24 | zlib.crc32(data) & SHORT_CODE


def category_cell(text: str) -> float:
    return _CELL.unpack(_BITS.pack(CATEGORY_TAG | category_code(text)))[0]


def time_cell(seconds: float) -> float:
    """For seconds since 1970, within 4,000 years of it."""
    return _CELL.unpack(_BITS.pack(TIME_TAG | round(seconds * 1000) + TIME_ZERO))[0]


def present(cells: np.ndarray) -> np.ndarray:
    """Which cells hold a value."""
    tags = cells.view(np.int64) & ~PAYLOAD
    return (np.abs(cells) < HUGE) | (tags == CATEGORY_TAG) | (tags == TIME_TAG)
