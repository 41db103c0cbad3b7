"""Joining features with labels that come in another record."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import msgspec

from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.service.labels.ledger import Changes, Entry, Ledger
from stream_ecos.service.records.values import Id, Label, Row
from stream_ecos.service.stages import Message

log = logging.getLogger(__name__)
Partition = tuple[str, int]
_JOURNAL_CHUNK = 4096


def join_id(key: bytes | None, id_: Id) -> bytes:
    """Each model has ids of its own, and 7 is the same id as "7"."""
    return b"%d:%b%b" % (-1 if key is None else len(key), key or b"", str(id_).encode())


class Joins:
    """Time is the records' own, so a replay joins what the first run joined.

    Two records join if their times are within the horizon. What waits is dropped once the slowest partition
    has passed its horizon, or, oldest first, when memory is full.
    """

    def __init__(self, horizon_seconds: float, unjoined: Callable[[str], None]) -> None:
        self.max_bytes = math.inf
        self.waiting = Ledger()
        self.clocks: dict[Partition, tuple[int, int]] = {}
        """Each partition's time, and the stamp on its last record."""
        self._joined = Ledger()
        self._horizon = horizon_seconds * 1000
        self._unjoined = unjoined
        self._others = math.inf

    @property
    def crowded(self) -> bool:
        return self.waiting.nbytes > self.max_bytes / 4

    def begin(self, slowest_other: float) -> None:
        """Records of one partition follow; the others have all reached the time `slowest_other`."""
        self._others = slowest_other

    def tick(self, source: Message) -> None:
        partition, stamp = (source.topic, source.partition), source.timestamp
        # One stamp far ahead must not expire everything: it counts once the next record bears it out.
        previous = self.clocks.get(partition, (0, 0))[1]
        now = stamp if stamp - previous <= self._horizon / 10 else previous
        self.clocks[partition] = now, stamp
        before = min(now, self._others) - self._horizon
        self.waiting.trim(before, 0.75 * self.max_bytes, self._forgotten)
        self._joined.trim(before, 0.25 * self.max_bytes, lambda *_: None)

    def offer_row(self, id_: bytes, stamp: int, row: Row) -> Entry | None:
        """The label that was waiting for this row, else the row's new entry; None if it was joined before."""
        return self._offer(id_, Entry(stamp, row=msgspec.msgpack.encode(row)))

    def offer_label(self, id_: bytes, stamp: int, label: Label) -> Entry | None:
        """The row that was waiting for this label, else the label's new entry; None if it is a repeat."""
        return self._offer(id_, Entry(stamp, label=label))

    def settle(self, id_: bytes, stamp: int) -> None:
        """Features came with their label, so nothing that waits under their id is to be learned."""
        if self.waiting.pop(id_):
            self._joined.put(id_, Entry(stamp))

    def _offer(self, id_: bytes, new: Entry) -> Entry | None:
        joined = self._joined.entries.get(id_)
        if joined is not None and abs(new.time - joined.time) <= self._horizon:
            return None
        old = self.waiting.entries.get(id_)
        if old is not None:
            if abs(new.time - old.time) > self._horizon:
                self._forgotten(min(old, new, key=lambda entry: entry.time), True)
                if new.time < old.time:
                    return new
            elif (old.row is None) != (new.row is None):
                self.settle(id_, new.time)
                return old
            elif new.row is None:
                return None
        self.waiting.put(id_, new)
        return new

    def _forgotten(self, entry: Entry, expired: bool) -> None:
        if not expired:
            log.warning(
                "The oldest records that wait to be joined are being dropped: see labels.max_megabytes"
            )
        self._unjoined("dropped" if not expired else "unknown" if entry.row is None else "expired")

    @property
    def nbytes(self) -> int:
        return self.waiting.nbytes + self._joined.nbytes

    def take_changes(self, everything: bool) -> list[Changes]:
        return [ledger.take_changes(everything) for ledger in (self.waiting, self._joined)]

    def replay(self, journal: Iterable[bytes]) -> None:
        """Rebuild the tables from files that `journal_chunks` made, oldest first."""
        tables: list[Changes] = [{}, {}]
        try:
            for data in journal:
                for table, chunk in msgspec.msgpack.decode(data, type=list[tuple[bool, Changes]]):
                    tables[table].update(chunk)
        except (msgspec.DecodeError, ValueError) as error:
            raise Damaged(f"its pending labels are unusable: {error}") from error
        for ledger, changes in zip((self.waiting, self._joined), tables, strict=True):
            for id_, entry in changes.items():
                if entry is not None:
                    ledger.put(id_, entry)
            ledger.changes.clear()


def journal_chunks(tables: list[Changes]) -> Iterator[bytes]:
    """A MessagePack array of (table, changes), encoded in pieces so that the consume loop gets its turns."""
    yield b"\xdd" + sum(math.ceil(len(changes) / _JOURNAL_CHUNK) for changes in tables).to_bytes(4)
    for table, changes in enumerate(tables):
        items = iter(changes.items())
        while chunk := dict(islice(items, _JOURNAL_CHUNK)):
            yield msgspec.msgpack.encode((bool(table), chunk))
