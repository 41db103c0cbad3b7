"""A bounded table that forgets its oldest entries, and knows what changed since the last checkpoint."""

import heapq
from collections.abc import Callable

import msgspec

from stream_ecos.service.records.values import Label

_OVERHEAD_BYTES = 400
"""Of one entry in the table and the heap, with the prediction that it may come to hold."""


class Entry(msgspec.Struct, array_like=True, gc=False):
    """Features that wait for a label, a label that waits for features, or the bare memory of a join."""

    time: int
    row: bytes | None = None
    label: Label | None = None
    served: bytes | None = None
    """The prediction for `row`, with the tuner's ticket. It is filled in before the next checkpoint."""


Changes = dict[bytes, Entry | None]


class Ledger:
    def __init__(self) -> None:
        self.entries: dict[bytes, Entry] = {}
        self.changes: Changes = {}
        self.nbytes = 0
        self._by_time: list[tuple[int, bytes]] = []

    def put(self, id_: bytes, entry: Entry) -> None:
        self.pop(id_)
        self.entries[id_] = self.changes[id_] = entry
        self.nbytes += _size(id_, entry)
        heapq.heappush(self._by_time, (entry.time, id_))
        if len(self._by_time) > 2 * len(self.entries) + 1024:
            self._by_time = sorted((entry.time, id_) for id_, entry in self.entries.items())

    def pop(self, id_: bytes) -> Entry | None:
        entry = self.entries.pop(id_, None)
        if entry is not None:
            self.changes[id_] = None
            self.nbytes -= _size(id_, entry)
        return entry

    def trim(self, before: float, max_bytes: float, forgotten: Callable[[Entry, bool], None]) -> None:
        """Drop what is older than `before`, then the oldest until the rest fits. The flag tells which."""
        heap = self._by_time
        while heap and (heap[0][0] < before or self.nbytes > max_bytes):
            time, id_ = heapq.heappop(heap)
            entry = self.entries.get(id_)
            if entry is not None and entry.time == time:
                self.pop(id_)
                forgotten(entry, time < before)

    def take_changes(self, everything: bool) -> Changes:
        changes, self.changes = self.changes, {}
        return dict(self.entries) if everything else changes


def _size(id_: bytes, entry: Entry) -> int:
    text = entry.label if isinstance(entry.label, str) else ""
    return _OVERHEAD_BYTES + len(id_) + len(entry.row or text)
