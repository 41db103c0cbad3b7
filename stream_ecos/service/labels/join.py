"""The join stage: rows meet the labels that come in other records."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_ecos.service.checkpoints.waiting import JoinState
from stream_ecos.service.labels import letters, packing
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.deadlines import PIECE, Deadlines
from stream_ecos.service.labels.events import keys_of, label_events, row_events, stored_label
from stream_ecos.service.labels.flat import LabelForms
from stream_ecos.service.labels.index import Limits
from stream_ecos.service.labels.layout import (
    COST_UNIT,
    REPLACED,
    REUSED,
    STORED,
    UNDATED,
    Kind,
    State,
    Verdict,
)
from stream_ecos.service.labels.packing import StoredLabel
from stream_ecos.service.labels.store import JoinDraft, WaitingStore
from stream_ecos.service.reasons import Reason
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import (
    Counted,
    Id,
    Joined,
    Label,
    LateLabels,
    Matched,
    Receipt,
    Rejected,
    Rows,
)

_OUTCOMES: dict[Verdict, Any] = {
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
_IN_FLIGHT_MS = 1000
_QUIET_SECONDS = 10


class Join:
    """What happens to a record depends only on those before it: not on how they were batched, nor on checkpoints.

    Each step that a method yields must be carried out before the next is asked for.
    """

    def __init__(
        self,
        settings: Settings,
        store: WaitingStore,
        state: JoinState,
        default: Callable[[], Label | None],
        write_label: Callable[[Id, Label], bytes],
        account: LabelAccount,
    ) -> None:
        self.in_order = True
        """False while a partition that may have older records cannot be read. No wait ends then."""
        self.keyless_rows: Callable[[], bool] = lambda: True
        """Whether rows without a key have come, so that a label without one might be theirs."""
        self.store = store
        self._index = store.index
        self._settings = settings.labels
        self._per_key = settings.model.per == "key"
        self._holding = settings.labels.default is not None
        self._supervised = settings.model.task.supervised
        self._unsure = settings.may_be_flat and not settings.records.late_label_when
        self._account = account
        self._forms = LabelForms(state.label_forms)
        self._outdated = state.outdated
        self._letters = letters.Letters(write_label, account)
        self._deadlines = Deadlines(store, settings.labels, default, self._letters, account)
        self._due = 0
        self._last_record = time.monotonic()
        self._kept: tuple[np.ndarray, np.ndarray, list[bytes]] | None = None
        """Of the rows that are being served: those that are to wait, their entries, and every row's values."""
        self._early: dict[int, StoredLabel] = {}
        self.share_limits(1)

    def share_limits(self, shards: int) -> None:
        self.max_bytes = self._settings.max_gigabytes * 2**30 / shards
        self._limits = Limits.of(self.max_bytes, self._settings.max_megabytes * 2**20 / shards)

    @property
    def waiting_rows(self) -> int:
        return self._index.count(State.WAITING)

    @property
    def early_labels(self) -> int:
        return self._index.count(State.EARLY)

    @property
    def pending(self) -> int:
        """The rows and the labels that wait."""
        return self._index.count(*STORED)

    @property
    def nbytes(self) -> int:
        """What counts against the disk limit."""
        return self._index.cost(*STORED) * COST_UNIT

    @property
    def fill(self) -> float:
        """The share that is used of the tighter limit."""
        return max(
            self._index.cost(*STORED) / self._limits.cost, self._index.count(*STORED) / self._limits.stored
        )

    def meet(self, value: Rows | LateLabels) -> Iterator[Joined]:
        self._last_record = time.monotonic()
        if self.store.compact():
            self._restart()
        yield from self._drop_outdated()
        yield from self._rows(value) if isinstance(value, Rows) else self._labels(value)

    def _drop_outdated(self) -> Iterator[Rejected]:
        outdated, self._outdated = self._outdated, False
        return self._deadlines.drop_all() if outdated else iter(())

    def idle(self, read_until: float, to_the_end: bool) -> Iterator[Joined]:
        """All up to the time `read_until` has been read, so rows that wait for `labels.default` go by the clock.

        Time first goes on from the last record's, in case old records are still being sent, and then is the present.
        """
        yield from self._drop_outdated()
        if self._holding:
            now, quiet = int(read_until * 1000), time.monotonic() - self._last_record
            if not to_the_end and quiet < _QUIET_SECONDS and self._index.clock >= 0:
                now = min(now, self._index.clock + int(quiet * 1000))
            self._index.date(max(now, self._index.clock))
            yield from self._deadlines.reach(now - _IN_FLIGHT_MS, rows_only=True)

    @property
    def wants_receipts(self) -> bool:
        """Whether `wait` must follow the rows that were yielded last."""
        return self._kept is not None

    def wait(self, rows: Rows, receipts: list[Receipt | None]) -> None:
        """Store the rows that have just been answered. One that was refused has no receipt."""
        assert self._kept is not None
        (chosen, positions, packed), self._kept = self._kept, None
        if None in receipts:
            answered = np.array([receipts[i] is not None for i in chosen.tolist()])
            self._index.retire(positions[~answered], State.GONE)
            if self._index.orphan(self._index.labels_of(positions[~answered])):
                self._restart()
            chosen, positions = chosen[answered], positions[answered]
        payloads = packing.pack_rows(packed, keys_of(rows), rows.ids, rows.weights, receipts)
        self.store.write(
            positions, payloads if len(chosen) == len(payloads) else [payloads[i] for i in chosen.tolist()]
        )

    def refuse(self, matched: Matched, reason: Reason, detail: str) -> Rejected:
        """The dead letter for one late label that its model would not take."""
        label = StoredLabel.of(matched.messages[0], matched.ids[0], matched.labels[0], batch=False)
        return self._letters.of(label, reason, detail)

    def refuse_early(self, rows: Rows, position: int, reason: Reason, detail: str) -> Rejected:
        """The same, for a label that had come before one of the rows that were yielded last."""
        return self._letters.of(self._early[position], reason, detail)

    def freeze(self) -> JoinDraft:
        draft = self.store.freeze(self.max_bytes)
        draft.state.label_forms, draft.state.outdated = self._forms.state(), self._outdated
        return draft

    def _rows(self, rows: Rows) -> Iterator[Joined]:
        unlabelled = rows.labels.count(None)
        self._account.unlabelled_rows += unlabelled
        self._account.labelled_rows += len(rows.ids) - unlabelled
        self._kept = None
        may_wait = self._holding or (unlabelled and self._supervised and rows.ids.count(None) < len(rows.ids))
        if not may_wait and not self._index.known:
            yield rows
            return
        packed = packing.pack_values(rows.values) if may_wait else []
        labelled = Kind.ROW if self._holding else Kind.LABELLED_ROW
        unsure = self._unsure and rows.width is None and not rows.batch
        events = row_events(
            rows, packed, self._per_key, Kind.ROW_OR_LABEL if unsure else labelled, self._holding
        )
        stride, start = len(events) // len(rows.ids), 0
        while start < len(events):
            yield from self._before(events, start)
            end, is_label = self._offer(events, start), False
            while end < len(events) and events["verdict"][end] == Verdict.UNDECIDED:
                if is_label := self._is_label(rows, events[::stride], start // stride, end // stride):
                    break
                events["kind"][end] = labelled
                end = self._offer(events, end)
            if end > start:
                piece = slice(start // stride, end // stride)
                part = rows if end - start == len(events) else rows.take(piece)
                yield from self._serve(part, packed[piece], events[start:end])
                yield from self._deadlines.make_room(self._limits)
            if is_label:
                one: Any = rows.take([end // stride])
                self._account.labelled_rows -= 1
                yield from self._labels(LateLabels(one.messages, one.labels, one.ids, False, one.label_type))
            start = end + stride * is_label

    def _is_label(self, rows: Rows, events: np.ndarray, first_unstored: int, i: int) -> bool:
        row, unstored = events["position"][i : i + 1], events[first_unstored:i]
        if self._index.entries["state"][row[0]] != State.WAITING:
            waiting = None
        elif len(
            found := np.flatnonzero((unstored["position"] == row) & (unstored["verdict"] == Verdict.KEPT))
        ):
            waiting = rows.values[first_unstored + found[0]]
        else:
            waiting = self.store.rows(row).values[0]
        return self._forms.is_label(rows.values[i], waiting)

    def _serve(self, rows: Rows, packed: list[bytes], events: np.ndarray) -> Iterator[Joined]:
        if len(events) > len(rows.ids):
            yield from self._settle_labels(rows, events[1::2])
            rows, events = replace(rows, labels=[None] * len(rows.ids)), events[::2]
        elif self._index.known > self._index.count(State.WAITING):
            yield from self._overrule(events)
            if len(early := np.flatnonzero(events["verdict"] == Verdict.MATCHED)):
                self._early = dict(
                    zip(early.tolist(), self.store.labels(events["position"][early]), strict=True)
                )
                labels = [
                    self._early[i].label if i in self._early else own for i, own in enumerate(rows.labels)
                ]
                rows = replace(rows, labels=labels, early=[i in self._early for i in range(len(labels))])
        chosen = np.flatnonzero(events["verdict"] == Verdict.KEPT)
        self._kept = (chosen, events["position"][chosen], packed) if len(chosen) else None
        yield rows

    def _labels(self, late: LateLabels) -> Iterator[Joined]:
        self._account.late_labels += len(late.ids)
        events, start = label_events(late, self._per_key), 0
        if self._per_key and not self.keyless_rows():
            events["kind"][[key is None for key in keys_of(late)]] = Kind.NO_ID
        while start < len(events):
            yield from self._before(events, start)
            end = self._offer(events, start)
            part, decided = (
                late if end - start == len(events) else late.take(slice(start, end)),
                events[start:end],
            )
            counts = np.bincount(decided["verdict"], minlength=len(Verdict)).tolist()
            outcomes = [
                Counted(outcome, counts[verdict]) for verdict, outcome in _OUTCOMES.items() if counts[verdict]
            ]
            yield from [Counted(outcomes[0].outcome)] if late.batch else outcomes
            if counts[Verdict.MATCHED] < len(decided) or decided["displaced"].max() >= 0:
                yield from self._settle_labels(part, decided)
            if counts[Verdict.MATCHED]:
                yield from self._matches(part, decided)
            yield from self._deadlines.make_room(self._limits)
            start = end

    def _matches(self, late: LateLabels, events: np.ndarray) -> Iterator[Matched]:
        if late.batch:  # a label that is refused must not take its neighbours to the dead letters
            late = replace(late, messages=[stored_label(late, 0).message] * len(late.ids))
        matched = np.flatnonzero(events["verdict"] == Verdict.MATCHED)
        for at in range(0, len(matched), PIECE):
            chosen = matched[at : at + PIECE]
            part = late if len(chosen) == len(events) else late.take(chosen.tolist())
            yield from self.store.rows(events["position"][chosen]).matched(part.messages, part.labels)

    def _settle_labels(self, value: Rows | LateLabels, events: np.ndarray) -> Iterator[Rejected]:
        """Store the labels that are to wait, and dead-letter those that will never be learned."""
        verdicts = events["verdict"]
        waiting = np.flatnonzero((verdicts == Verdict.KEPT) | (verdicts == Verdict.HELD))
        payloads = [packing.encode(stored_label(value, i)) for i in waiting.tolist()]
        self.store.write(events["position"][waiting], payloads)
        yield from self._overrule(events)
        keyless = (verdicts == Verdict.PASSED) & isinstance(value, LateLabels)
        for i in np.flatnonzero((verdicts >= Verdict.REPEATED) | keyless).tolist():
            yield self._letters.of(stored_label(value, i), *self._cause(events[i]))

    def _cause(self, event: Any) -> tuple[Reason, str]:
        match event["verdict"]:
            case Verdict.TOO_LATE:
                row = self._index.entries[event["position"]]
                self._account.lateness_seconds = max(self._index.clock - int(row["time"]), 0) / 1000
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

    def _overrule(self, events: np.ndarray) -> Iterator[Rejected]:
        later = events[events["displaced"] >= 0]
        same = self._index.entries["digest"][later["displaced"]] == later["label"]
        for label, repeated in zip(self.store.labels(later["displaced"]), same.tolist(), strict=True):
            if repeated:
                yield self._letters.of(label, Reason.REPEATED_LABEL, letters.REPEATED)
            else:
                yield self._letters.of(label, Reason.CONFLICTING_LABEL, letters.OVERRULED)

    def _restart(self) -> None:
        self._deadlines.restart()
        self._due = 0

    def _before(self, events: np.ndarray, start: int) -> Iterator[Joined]:
        if self.in_order and (now := events["time"].item(start)) >= self._due:
            yield from self._deadlines.reach(now)
            self._due = self._deadlines.due()

    def _offer(self, events: np.ndarray, start: int) -> int:
        due, tally = self._due if self.in_order else UNDATED, self._index.tally
        end = self._index.offer(events, start, due, self._limits, self._deadlines.memory, self._holding)
        self._account.lose("replaced", tally.item(REPLACED))
        self._account.reused_ids += tally.item(REUSED)
        tally[REPLACED] = tally[REUSED] = 0
        return end
