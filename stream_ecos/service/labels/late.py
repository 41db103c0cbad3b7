"""What becomes of each label that does not come with a row that is learned at once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_ecos.service.labels import letters, packing
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.deadlines import PIECE
from stream_ecos.service.labels.events import keys_of, label_events, stored_label
from stream_ecos.service.labels.layout import Kind, State, Verdict
from stream_ecos.service.labels.room import WaitingRoom
from stream_ecos.service.reasons import Reason
from stream_ecos.service.stages import Counted, Joined, LateLabels, Matched, Outcome, Rejected, Rows

_OUTCOMES: dict[int, Outcome] = {
    Verdict.MATCHED: "joined",
    Verdict.HELD: "waiting",
    Verdict.KEPT: "waiting",
    Verdict.REPEATED: "duplicate",
    Verdict.CONFLICTING: "duplicate",
    Verdict.TOO_LATE: "dead_letter",
    Verdict.ROW_DROPPED: "dead_letter",
    Verdict.PASSED: "dead_letter",
}
"""What a record of late labels is counted as. A batch takes the first of these that any of its labels has."""


class LabelArrivals:
    def __init__(
        self, room: WaitingRoom, per_key: bool, dead: letters.Letters, account: LabelAccount
    ) -> None:
        self.keyless_rows: Callable[[], bool] = lambda: True
        """Whether rows without a key have come, so that a label without one might be theirs."""
        self._room = room
        self._per_key = per_key
        self._letters = dead
        self._account = account

    def events(self, late: LateLabels) -> np.ndarray:
        self._account.late_labels += len(late.ids)
        events = label_events(late, self._per_key)
        if self._per_key and not self.keyless_rows():
            events["kind"][[key is None for key in keys_of(late)]] = Kind.NO_ID
        return events

    def meet(self, late: LateLabels) -> Iterator[Joined]:
        events, start = self.events(late), 0
        while start < len(events):
            yield from self._room.end_waits(events["time"].item(start))
            end = self._room.offer(events, start)
            part = late if end - start == len(events) else late.take(slice(start, end))
            yield from self.count(part, events[start:end])
            yield from self._matches(part, events[start:end])
            yield from self._room.make_room()
            start = end

    def count(self, late: LateLabels, events: np.ndarray) -> Iterator[Counted | Rejected]:
        """Count their records, and settle all but those that have found their rows."""
        verdicts = events["verdict"].tobytes()
        counts = [
            Counted(outcome, count) for one, outcome in _OUTCOMES.items() if (count := verdicts.count(one))
        ]
        yield from [Counted(counts[0].outcome)] if late.batch else counts
        if verdicts.count(Verdict.MATCHED) < len(events):
            yield from self.settle(late, events)
        yield from self.overrule(events)

    def _matches(self, late: LateLabels, events: np.ndarray) -> Iterator[Matched]:
        if late.batch:  # a label that is refused must not take its neighbours to the dead letters
            late = replace(late, messages=[stored_label(late, 0).message] * len(late.ids))
        (matched,) = (events["verdict"] == Verdict.MATCHED.value).nonzero()
        for at in range(0, len(matched), PIECE):
            chosen = matched[at : at + PIECE]
            part = late if len(chosen) == len(events) else late.take(chosen.tolist())
            yield from self._room.store.rows(events["position"][chosen]).matched(part.messages, part.labels)

    def settle(self, value: Rows | LateLabels, events: np.ndarray) -> Iterator[Rejected]:
        """Store the labels that are to wait, and dead-letter those that will never be learned."""
        verdicts = events["verdict"]
        waiting = np.flatnonzero((verdicts == Verdict.KEPT) | (verdicts == Verdict.HELD))
        payloads = [packing.encode(stored_label(value, i)) for i in waiting.tolist()]
        self._room.store.write(events["position"][waiting], payloads)
        keyless = (verdicts == Verdict.PASSED) & isinstance(value, LateLabels)
        lost = np.flatnonzero((verdicts >= Verdict.REPEATED) | keyless)
        for i, verdict, row in zip(
            *(c.tolist() for c in (lost, verdicts[lost], events["position"][lost])), strict=True
        ):
            yield self._letters.of(stored_label(value, i), *self._cause(verdict, row))

    def _cause(self, verdict: int, position: int) -> tuple[Reason, str]:
        match verdict:
            case Verdict.TOO_LATE:
                row: Any = self._room.index.entries[position]
                self._account.lateness_seconds = max(self._room.index.clock - int(row["time"]), 0) / 1000
                return Reason.TOO_LATE, letters.PAST_WAIT if row[
                    "state"
                ] == State.DEFAULTED else letters.PAST_HORIZON
            case Verdict.ROW_DROPPED:
                return Reason.ROW_DROPPED, letters.ROW_DROPPED
            case Verdict.REPEATED:
                return Reason.REPEATED_LABEL, letters.REPEATED
            case Verdict.CONFLICTING:
                return Reason.CONFLICTING_LABEL, letters.CONFLICTING
        self._account.keyless_labels += 1
        return Reason.NO_ROW, letters.NO_KEY

    def overrule(self, events: np.ndarray) -> Iterator[Rejected]:
        """Dead-letter the stored labels that these events have taken the place of."""
        (later,) = (events["displaced"] >= 0).nonzero()
        if not len(later):
            return
        earlier = events["displaced"][later]
        same = self._room.index.entries["digest"][earlier] == events["label"][later]
        for label, repeated in zip(self._room.store.labels(earlier), same.tolist(), strict=True):
            if repeated:
                yield self._letters.of(label, Reason.REPEATED_LABEL, letters.REPEATED)
            else:
                yield self._letters.of(label, Reason.CONFLICTING_LABEL, letters.OVERRULED)
