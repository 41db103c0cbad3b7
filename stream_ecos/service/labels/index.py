"""What the join keeps in memory: a few bytes for each id, and no values."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_ecos.service.labels import kernels
from stream_ecos.service.labels.layout import (
    CLOCK,
    COST_UNIT,
    COSTS,
    COUNT,
    ENTRY,
    EVENT,
    REMEMBERED,
    STORED,
    TALLY_SIZE,
    UNSAVED,
    State,
)

BYTES_PER_ID = 56
"""An entry and its slots in the hash table, with their share of the entries that are gone but not yet removed."""
_SCAN = 2**16
"""Entries in one piece of a pass, so that a pass needs little memory."""


class Limits(NamedTuple):
    cost: int
    stored: int
    remembered: int
    entries: int

    @classmethod
    def of(cls, disk_bytes: float, memory_bytes: float) -> "Limits":
        entries = max(int(memory_bytes / BYTES_PER_ID), 8)
        remembered = min(entries // 3, int(disk_bytes / 4 / ENTRY.itemsize))
        return cls(max(int(disk_bytes / COST_UNIT), 1), entries * 7 // 8, remembered, entries)


def compile_kernels() -> None:
    """Load or compile them now. Otherwise the first row that waits for a label does."""
    index, none = Index(), np.zeros(0, np.int64)
    index.offer(np.zeros(1, EVENT), 0, 0, Limits.of(1, 1), 0, holding=False)
    index.date(0)
    index.retire(index.thin(State.WAITING, 0, 0), State.GONE)
    index.stored_bytes(np.zeros(1, np.int64))
    kernels.labels_of(index.entries, np.zeros(1, np.uint32), none)


class Index:
    """A position stays valid until `compact`. Hold no view of `entries` across a call that adds to them."""

    def __init__(self) -> None:
        self.tally = np.zeros(TALLY_SIZE, np.int64)
        self.tally[CLOCK] = -1
        self._entries = np.zeros(0, ENTRY)
        self._slots = np.zeros(1, np.uint32)

    @property
    def entries(self) -> np.ndarray:
        return self._entries[: self.tally[COUNT]]

    @property
    def clock(self) -> int:
        """The latest record time, or -1 before the first."""
        return int(self.tally[CLOCK])

    @property
    def known(self) -> int:
        return int(self.tally[COUNT] - self.tally[State.GONE])

    def count(self, *states: State) -> int:
        return sum(map(self.tally.item, states))

    def cost(self, *states: State) -> int:
        return sum(self.tally.item(COSTS + state) for state in states)

    def excess(self, limits: Limits) -> tuple[int, int, int]:
        """How far what is stored is over its limits of cost and of count, and what is remembered over its own."""
        stored = self.count(*STORED)
        room = min(limits.remembered, limits.entries - min(stored, limits.stored))
        return self.cost(*STORED) - limits.cost, stored - limits.stored, self.count(*REMEMBERED) - room

    def offer(
        self, events: np.ndarray, start: int, due: int, limits: Limits, memory: int, holding: bool
    ) -> int:
        """See `kernels.offer`."""
        needed = self.tally.item(COUNT) + len(events) - start
        if needed > len(self._entries):
            self._entries.resize(needed + needed // 16, refcheck=False)  # in place, so never twice in memory
        if 3 * needed >= 2 * len(self._slots):
            self._rebuild(needed)
        rules = due, tuple(limits), memory, holding
        return kernels.offer(self._entries, self._slots, self.tally, events, start, *rules)

    def date(self, time: int) -> None:
        kernels.date(self._entries, self.tally, time)

    def retire(self, positions: np.ndarray, state: State, digests: np.ndarray | None = None) -> None:
        digests = np.zeros(len(positions), np.uint16) if digests is None else digests
        kernels.retire(self._entries, self.tally, np.ascontiguousarray(positions), int(state), digests)

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        if not self.tally[State.HELD]:
            return np.full(len(rows), -1)
        return kernels.labels_of(self._entries, self._slots, np.ascontiguousarray(rows))

    def thin(self, state: State, cost: int, count: int) -> np.ndarray:
        return kernels.thin(self.entries, int(state), cost, count)

    def stored_bytes(self, starts: np.ndarray) -> np.ndarray:
        return kernels.stored_bytes(self.entries, starts)

    def first_at(self, time: int, start: int) -> int:
        """The first position from `start` whose entry came at `time` or later."""
        return bisect_left(self.entries["time"], time, start)

    def scan(self, states: Iterable[State], start: int = 0, end: int | None = None) -> Iterator[np.ndarray]:
        """The positions of the entries in these states, oldest first, in pieces."""
        wanted = np.zeros(len(State), bool)
        wanted[list(states)] = True
        end = int(self.tally[COUNT]) if end is None else end
        for at in range(start, end, _SCAN):
            found = np.flatnonzero(wanted[self._entries["state"][at : min(at + _SCAN, end)]])
            if len(found):
                yield at + found

    def pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """All the entries as views, each with the position of its first."""
        return ((at, self.entries[at : at + _SCAN]) for at in range(0, self.tally[COUNT], _SCAN))

    def compact(self) -> bool:
        """Remove the entries that are gone, if they are many. Returns whether positions have changed."""
        if self.tally[State.GONE] <= 1024 + self.tally[COUNT] // 4:
            return False
        count = 0
        for _, piece in self.pieces():
            kept = piece[piece["state"] != State.GONE]
            kept["file"] = UNSAVED
            self._entries[count : count + len(kept)] = kept
            count += len(kept)
        self._entries.resize(count, refcheck=False)
        self.tally[COUNT], self.tally[State.GONE], self.tally[COSTS + State.GONE] = count, 0, 0
        self._rebuild(count)
        return True

    def adopt(self, entries: np.ndarray, clock: int) -> None:
        """Take over restored entries."""
        self._entries, self.tally[COUNT], self.tally[CLOCK] = entries, len(entries), clock
        for _, piece in self.pieces():
            self.tally[:COSTS] += np.bincount(piece["state"], minlength=COSTS)
            self.tally[COSTS : 2 * COSTS] += np.bincount(piece["state"], piece["cost"], COSTS).astype(
                np.int64
            )
        if len(entries):
            self._rebuild(len(entries))

    def _rebuild(self, count: int) -> None:
        del self._slots  # before the next is made
        self._slots = np.zeros(1024 + 5 * count // 2, np.uint32)
        kernels.fill(self.entries, self._slots)
