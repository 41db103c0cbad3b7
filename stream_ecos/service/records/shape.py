"""Settling the length of vectors and the type of labels from the first records that agree."""

import time
from collections import Counter
from typing import Any

import msgspec

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.records.record import Record, Source

QUORUM = 3
_PATIENCE_SECONDS = 1.0
_MAX_HELD = 64
_COMPLAINTS = {
    "width": (Reason.WRONG_LENGTH, "a vector of {} values, but this topic's have {} (records.vector_length)"),
    "label_type": (Reason.WRONG_LABEL_TYPE, "a {} label, but this topic's are {} (records.label_type)"),
}


class ShapeState(msgspec.Struct):
    width: int | None = None
    label_type: str | None = None
    trusted: list[Source] = []
    held: list[Source] = []


def mismatch(aspect: str, found: Any, settled: Any) -> Rejection:
    reason, text = _COMPLAINTS[aspect]
    return Rejection(reason, text.format(found, settled))


class Shape:
    """Holds the first records back until `QUORUM` of them agree, then rejects those that do not.

    If no others come soon, the first is let through on trust, with all that agree with it; those that
    disagree go on waiting. Should they win, the trusted ones appear in `overruled`, to be undone.
    """

    def __init__(self, state: ShapeState, decoder: Decoder) -> None:
        self.settled: dict[str, Any] = {"width": state.width, "label_type": state.label_type}
        self.overruled: list[Record] = []
        self._trusted = [decoder.decode(source) for source in state.trusted]
        for record in self._trusted:
            record.outcome = "learned"
        self._queue = [decoder.decode(source) for source in state.held]
        self._disputed: list[Record] = []
        self._queued_at = time.monotonic()

    def state(self) -> ShapeState:
        held = [Source.of(record.source) for record in self._disputed + self._queue]
        trusted = [Source.of(record.source) for record in self._trusted]
        return ShapeState(**self.settled, trusted=trusted, held=held)

    def admit(self, records: list[Record]) -> list[Record]:
        """The records that may go ahead now, in order, with the odd ones rejected."""
        admitted: list[Record] = []
        widths, types = (None, self.settled["width"]), (None, self.settled["label_type"])
        for record in records:
            if record.width in widths and record.label_type in types and not self._queue:
                admitted.append(record)
                continue
            if not self._queue:
                self._queued_at = time.monotonic()
            self._queue.append(record)
            self._settle(QUORUM)
            while self._queue and not self._open_aspects(self._queue[0]):
                admitted.append(self._judged(self._queue.pop(0)))
            if len(self._queue) >= _MAX_HELD:
                admitted += self.release()
            widths, types = (None, self.settled["width"]), (None, self.settled["label_type"])
        return admitted

    @property
    def overdue(self) -> bool:
        return bool(self._queue) and time.monotonic() - self._queued_at > _PATIENCE_SECONDS

    def release(self, everything: bool = False) -> list[Record]:
        """Stop waiting for a quorum. With `everything`, the commonest shape settles any dispute."""
        released, queue, self._queue = [], self._queue, []
        for record in queue:
            aspects = self._open_aspects(record)
            if any(getattr(t, a) not in (None, getattr(record, a)) for t in self._trusted for a in aspects):
                self._disputed.append(record)
                continue
            if aspects:
                self._trusted.append(record)
            released.append(self._judged(record))
        if len(self._disputed) >= (1 if everything else _MAX_HELD):
            self._settle(1)
            released += self.release(everything)
        return released

    def _complaint(self, record: Record) -> Rejection | None:
        for aspect, settled in self.settled.items():
            if settled is not None and getattr(record, aspect) not in (None, settled):
                return mismatch(aspect, getattr(record, aspect), settled)
        return None

    def _open_aspects(self, record: Record) -> list[str]:
        """What must be settled before `record` can be judged."""
        if self._complaint(record):
            return []
        return [
            a for a, settled in self.settled.items() if settled is None and getattr(record, a) is not None
        ]

    def _judged(self, record: Record) -> Record:
        if complaint := self._complaint(record):
            record.reject(complaint)
        return record

    def _settle(self, quorum: int) -> None:
        for aspect in self.settled:
            voters = (
                r for r in self._trusted + self._disputed + self._queue if aspect in self._open_aspects(r)
            )
            for value, votes in Counter(getattr(voter, aspect) for voter in voters).most_common(1):
                if votes >= quorum:
                    self.settled[aspect] = value
                    self._queue, self._disputed = self._disputed + self._queue, []
                    self._review_trusted()

    def _review_trusted(self) -> None:
        for record in self._trusted:
            if record.outcome is not None and self._complaint(record):
                self.overruled.append(record)
            self._judged(record)
        self._trusted = [record for record in self._trusted if self._open_aspects(record)]
