"""The arrays of the join's index, and what the numbers in them mean."""

from enum import IntEnum

import numpy as np

ENTRY = np.dtype(
    [
        ("hash", "<u8"),  # of the key and the id; the lowest bit is set for a label
        ("time", "<i8"),  # the shard's record time when the entry came, in milliseconds
        ("place", "<i8"),  # of its payload in the log
        ("length", "<u4"),  # of its payload
        ("cost", "<u2"),  # what it counts for against the disk limit; once joined, its label's digest
        ("digest", "<u2"),  # of the row's values, or of the label
        ("state", "u1"),
        ("file", "u1"),  # which of the checkpoint's index files has it as it is now, or UNSAVED
    ]
)
"""A row or a label that waits, or the memory of a row. Entries stay in the order in which they came."""

EVENT = np.dtype(
    [
        ("hash", "u8"),
        ("time", "i8"),  # negative if the record has none
        ("position", "i8"),  # out: the entry that it made, or else the one that it met
        ("displaced", "i8"),  # out: the entry of an earlier label that it overrules, or -1
        ("cost", "u2"),
        ("row", "u2"),  # the digest of its values
        ("label", "u2"),  # the digest of its label
        ("kind", "u1"),
        ("continues", "?"),  # whether it came in the same record as the event before it
        ("unsure", "?"),  # a flat record that may be a label: if its id is known, the caller must say
        ("verdict", "u1"),  # out
    ]
)
"""A row or a label as it arrives."""

COST_UNIT = 16
"""Bytes."""
UNSAVED = 255
UNDATED = 2**62
"""The time of an entry until a record that has one follows it."""
ANY_DIGEST = 0
"""Of a row that any other row of its id is taken to repeat."""


class State(IntEnum):
    GONE = 0
    WAITING = 1
    """A row that has been answered."""
    EARLY = 2
    """A label that has no row yet."""
    HELD = 3
    """A label that will be learned when its row's wait ends."""
    JOINED = 4
    DEFAULTED = 5
    EXPIRED = 6
    DROPPED = 7


STORED = (State.WAITING, State.EARLY, State.HELD)
REMEMBERED = (State.JOINED, State.DEFAULTED, State.EXPIRED, State.DROPPED)


class Kind(IntEnum):
    NO_ID = 0
    ROW = 1
    LABEL = 2
    LABELLED_ROW = 3


class Verdict(IntEnum):
    PASSED = 0
    """There is nothing to keep."""
    KEPT = 1
    MATCHED = 2
    HELD = 3
    REPEATED = 4
    CONFLICTING = 5
    TOO_LATE = 6
    ROW_DROPPED = 7
    UNDECIDED = 8


# The tally is one array. It starts with the number of entries in each state, and then their costs.
COSTS = len(State)
COUNT, CLOCK, REPLACED, REUSED = range(2 * COSTS, 2 * COSTS + 4)
TALLY_SIZE = 2 * COSTS + 4
