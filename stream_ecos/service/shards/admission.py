"""The admit stage: all of a topic's vectors have one length, and all its labels one type."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from stream_ecos.service.checkpoints.manifest import ShapeState
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.stages import Decoded, LateLabels, Message, Rejected, Rows

QUORUM = 3
_ROWS_A_VOTE = 16
"""A batch has one vote, and one more for each so many rows."""
_MAX_HELD = 64
_COMPLAINTS = {
    "width": (Reason.WRONG_LENGTH, "a vector of {} values, but this topic's have {} (records.vector_length)"),
    "label_type": (Reason.WRONG_LABEL_TYPE, "a {} label, but this topic's are {} (records.label_type)"),
}


def mismatch(aspect: str, found: Any, settled: Any) -> Rejection:
    reason, text = _COMPLAINTS[aspect]
    return Rejection(reason, text.format(found, settled))


class Admission:
    """The first records settle the shape, once `QUORUM` of them agree. Those that disagree are rejected.

    Until then records are held in order. The pipeline answers them, but nothing is learned from them.
    """

    def __init__(self, state: ShapeState, decode: Callable[[list[Message]], list[Decoded]]) -> None:
        self.settled: dict[str, Any] = {"width": state.width, "label_type": state.label_type}
        self.held: list[Rows | LateLabels] = []
        """One for each record."""
        self._decode = decode
        self._restored = state if state.held or state.trusted else None

    @property
    def restoring(self) -> bool:
        """Whether a checkpoint's held records are still to be decoded, which may need the registry."""
        return self._restored is not None

    def state(self) -> ShapeState:
        return self._restored or ShapeState(
            **self.settled,
            held=[Message.of(value.messages[0]) for value in self.held],
            receipts=[value.receipts if isinstance(value, Rows) else None for value in self.held],
        )

    def admit(self, messages: list[Message], to_the_end: bool = False) -> list[Decoded]:
        """Decode, and return what may go ahead. With `to_the_end`, the commonest shape settles what is held."""
        decoded = self._decode(messages)
        queue, admitted = deque(self._restore() + decoded), []
        while queue or (to_the_end and self.held):
            if queue and (value := self._judge(queue)):
                admitted.append(value)
            patient = len(self.held) < _MAX_HELD and (queue or not to_the_end)
            if self.held and self._settle(self.held, QUORUM if patient else 1):
                queue.extendleft(reversed(self.held))
                self.held = []
        return admitted

    def _judge(self, queue: deque[Decoded]) -> Decoded | None:
        """Take the first value off the queue, and return it if it need be neither held nor split."""
        value = queue.popleft()
        if not isinstance(value, Rows | LateLabels):
            return value
        complaint = self._complaint(value)
        if not (complaint or self.held or self._open_aspects(value)):
            return value
        if len(value.ids) > 1 and not value.batch:
            queue.extendleft(reversed([*_split(value, len(value.ids) if complaint else _MAX_HELD)]))
        elif complaint:
            return Rejected(value.messages[0], complaint.reason, str(complaint))
        else:
            self.held.append(value)
        return None

    def _complaint(self, value: Rows | LateLabels) -> Rejection | None:
        for aspect, settled in self.settled.items():
            if settled is not None and (found := getattr(value, aspect, None)) not in (None, settled):
                return mismatch(aspect, found, settled)
        return None

    def _open_aspects(self, value: Decoded) -> list[str]:
        return [
            aspect
            for aspect, settled in self.settled.items()
            if settled is None and getattr(value, aspect, None) is not None
        ]

    def _settle(self, voters: list[Rows | LateLabels], quorum: int) -> bool:
        """Settle the first aspect that has a quorum. Those who lose by it have no say in the other."""
        votes: Counter[tuple[str, Any]] = Counter()
        for voter in voters:
            for aspect in self._open_aspects(voter):
                votes[aspect, getattr(voter, aspect)] += 1 + len(voter.ids) // _ROWS_A_VOTE
        for (aspect, value), count in votes.most_common(1):
            if count >= quorum:
                self.settled[aspect] = value
                return True
        return False

    def _restore(self) -> list[Decoded]:
        if (state := self._restored) is None:
            return []
        learned = [value for value in self._decode(state.trusted) if isinstance(value, Rows | LateLabels)]
        held = [self._decode([message])[0] for message in state.held]
        while self._settle(learned, 1):
            pass
        for i, (value, receipts) in enumerate(zip(held, state.receipts, strict=False)):
            if isinstance(value, Rows):
                held[i] = replace(value, receipts=receipts)
        self._restored = None
        return held


def _split(value: Rows | LateLabels, records: int) -> Iterator[Rows | LateLabels]:
    """The first so many records one by one, and then the rest together."""
    count = len(value.ids)
    for start in range(min(records + 1, count)):
        part = value.take(slice(start, start + 1 if start < records else count))
        yield part if any(label is not None for label in part.labels) else replace(part, label_type=None)
