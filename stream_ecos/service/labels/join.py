"""The join stage: rows meet the labels that come in other records."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from stream_ecos.service.checkpoints.waiting import JoinState
from stream_ecos.service.labels import packing
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.events import keys_of, row_events
from stream_ecos.service.labels.flat import LabelForms, stray_label
from stream_ecos.service.labels.flow import LabelFlow
from stream_ecos.service.labels.interleaving import Interleaved, as_turns
from stream_ecos.service.labels.late import LabelArrivals
from stream_ecos.service.labels.layout import EVENT, Kind, State, Verdict
from stream_ecos.service.labels.letters import Letters
from stream_ecos.service.labels.packing import StoredLabel
from stream_ecos.service.labels.room import WaitingRoom
from stream_ecos.service.labels.store import JoinDraft, WaitingStore
from stream_ecos.service.reasons import Reason
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import (
    Id,
    Joined,
    Label,
    LateLabels,
    Matched,
    Message,
    Receipt,
    Rejected,
    Rows,
)

_IN_FLIGHT_MS = 1000
"""How long after its time a record may still be on its way to the broker."""
_QUIET_SECONDS = 10


class Codec(Protocol):
    def late_label(self, id_: Id, label: Label) -> bytes: ...

    def fields(self, message: Message) -> dict[Any, Any]: ...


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
        codec: Codec,
        account: LabelAccount,
    ) -> None:
        self._per_key = settings.model.per == "key"
        self._supervised = settings.model.task.supervised
        self._has_classes = settings.model.task.has_classes
        self._unsure = settings.may_be_flat and not settings.records.late_label_when
        self._account = account
        self._letters = Letters(codec.late_label, account)
        self.room = WaitingRoom(store, settings.labels, default, self._letters, account)
        self.labels = LabelArrivals(self.room, self._per_key, self._letters, account)
        self.flow = LabelFlow(state.flow, codec.fields, settings.records.label_field, self._letters)
        self._forms = LabelForms(state.label_forms)
        self._outdated = state.outdated
        self._last_record = time.monotonic()
        self._kept: tuple[np.ndarray, np.ndarray, list[bytes]] | None = None
        """Of the rows that are being served: those that are to wait, their entries, and every row's values."""
        self._early: dict[tuple[int, Id | None], StoredLabel] = {}
        """The labels that those rows were given, by the identity of each row's record and by its id."""

    def may_interleave(self, value: Rows | LateLabels) -> bool:
        """Whether these records need none of the rules that look at a whole run of rows or of labels."""
        if self.room.holding or self.flow.watchful or not self._supervised:
            return False
        if isinstance(value, LateLabels):
            return not self._per_key or self.labels.keyless_rows() or None not in keys_of(value)
        plain = value.label_type is None and value.receipts is None
        return plain and not (self._unsure and value.width is None and min(map(len, value.values)) == 1)

    def meet(self, value: Rows | LateLabels | Interleaved) -> Iterator[Joined]:
        self._last_record, self._kept = time.monotonic(), None
        self.room.compact()
        yield from self._drop_outdated()
        if isinstance(value, Interleaved):
            yield from self._interleaved(value)
            return
        self._account.note(value)
        yield from self.flow.note(value)
        yield from self._rows(value) if isinstance(value, Rows) else self.labels.meet(value)

    def idle(self, read_until: float, to_the_end: bool) -> Iterator[Joined]:
        """All up to the time `read_until` has been read, so rows that wait for `labels.default` go by the clock.

        Time first goes on from the last record's, in case old records are still being sent, and then is the present.
        """
        yield from self._drop_outdated()
        if self.room.holding:
            now, quiet = int(read_until * 1000), time.monotonic() - self._last_record
            clock = self.room.index.clock
            if not to_the_end and quiet < _QUIET_SECONDS and clock >= 0:
                now = min(now, clock + int(quiet * 1000))
            self.room.index.date(max(now, clock))
            yield from self.room.deadlines.reach(now - _IN_FLIGHT_MS, rows_only=True)

    @property
    def wants_receipts(self) -> bool:
        """Whether `wait` must follow the rows that were yielded last."""
        return self._kept is not None

    def wait(self, rows: Rows, receipts: list[Receipt | None]) -> None:
        """Store the rows that have just been answered. One that was refused has no receipt."""
        assert self._kept is not None
        (chosen, positions, packed), self._kept = self._kept, None
        waiting = self.room.index.entries["state"][positions] == State.WAITING.value
        chosen, positions = chosen[waiting], positions[waiting]
        if None in receipts:
            answered = np.array([receipts[i] is not None for i in chosen.tolist()], bool)
            self.room.withdraw(positions[~answered])
            chosen, positions = chosen[answered], positions[answered]
        payloads = packing.pack_rows(packed, keys_of(rows), rows.ids, rows.weights, receipts)
        if len(chosen) < len(payloads):
            payloads = [payloads[i] for i in chosen.tolist()]
        self.room.store.write(positions, payloads)

    def refuse(self, matched: Matched, reason: Reason, detail: str) -> Rejected:
        """The dead letter for one late label that its model would not take."""
        label = StoredLabel.of(matched.messages[0], matched.ids[0], matched.labels[0], batch=False)
        return self._letters.of(label, reason, detail)

    def refuse_early(self, rows: Rows, position: int, reason: Reason, detail: str) -> Rejected:
        """The same, for a label that had come before one of the rows that were yielded last."""
        return self._letters.of(self._early[id(rows.messages[position]), rows.ids[position]], reason, detail)

    def freeze(self) -> JoinDraft:
        draft = self.room.store.freeze(self.room.max_bytes)
        draft.state = replace(
            draft.state, label_forms=self._forms.state(), flow=self.flow.state(), outdated=self._outdated
        )
        return draft

    def _drop_outdated(self) -> Iterator[Rejected]:
        outdated, self._outdated = self._outdated, False
        return self.room.deadlines.drop_all() if outdated else iter(())

    def _rows(self, rows: Rows) -> Iterator[Joined]:
        room = self.room
        unlabelled = None in rows.labels and rows.ids.count(None) < len(rows.ids)
        may_wait = self._supervised and (room.holding or unlabelled)
        if not may_wait and not (self._supervised and room.index.known):
            yield rows
            return
        packed = packing.pack_values(rows.values) if may_wait else []
        unsure = self._unsure and rows.width is None and not rows.batch
        events = row_events(rows, packed, self._per_key, room.holding, unsure)
        stride, start = len(events) // len(rows.ids), 0
        while start < len(events):
            yield from room.end_waits(events["time"].item(start))
            end, is_label = room.offer(events, start), False
            while end < len(events) and events["verdict"].item(end) == Verdict.UNDECIDED:
                i = end // stride
                waiting = self._waiting_row(rows, events[::stride], start // stride, i)
                if rows.labels[i] is None:
                    if field := stray_label(rows.values[i], waiting, self._has_classes):
                        events["kind"][end] = Kind.NO_ID  # it is answered, but does not replace its row
                        yield self._letters.renamed(rows.messages[i], field)
                elif is_label := self._forms.is_label(rows.values[i], waiting):
                    break
                events["unsure"][end] = False
                end = room.offer(events, end)
            if end > start:
                piece = slice(start // stride, end // stride)
                part = rows if end - start == len(events) else rows.take(piece)
                yield from self._serve(part, packed[piece], events[start:end])
                yield from room.make_room()
            if is_label:
                record: Any = rows.take([end // stride])
                yield from self.labels.meet(LateLabels(record.messages, record.labels, record.ids))
            start = end + stride * is_label

    def _interleaved(self, mixed: Interleaved) -> Iterator[Joined]:
        rows, late, room = mixed.rows, mixed.labels, self.room
        is_label = mixed.is_label()
        for value in (rows, late):
            self._account.note(value)
        self.flow.note_mixed(len(late.ids), rows_after=int(is_label[::-1].argmax()))
        packed = packing.pack_values(rows.values)
        events = np.empty(len(is_label), EVENT)
        events[~is_label] = row_events(rows, packed, self._per_key, holding=False, unsure=False)
        events[is_label] = self.labels.events(late)
        start = first_label = 0
        while start < len(events):
            yield from room.end_waits(events["time"].item(start))
            end = room.offer(events, start)
            piece, of_label = events[start:end], is_label[start:end]
            last_label = first_label + int(of_label.sum())
            own_rows, own_labels = (
                slice(start - first_label, end - last_label),
                slice(first_label, last_label),
            )
            yield from self.labels.count(late.take(own_labels), piece[of_label])
            row_piece = piece[~of_label]
            (kept,) = (row_piece["verdict"] == Verdict.KEPT.value).nonzero()
            turns = as_turns(room.store, rows.take(own_rows), late.take(own_labels), piece, of_label)
            self._kept = (kept, row_piece["position"][kept], packed[own_rows]) if len(kept) else None
            yield turns
            yield from room.make_room()
            start, first_label = end, last_label

    def _waiting_row(self, rows: Rows, events: np.ndarray, first_unstored: int, i: int) -> Any:
        """The values that wait under the id of row `i`, which may not be stored yet. None if it has been joined."""
        row, unstored = events["position"][i : i + 1], events[first_unstored:i]
        if self.room.index.entries["state"][row[0]] != State.WAITING:
            return None
        (found,) = ((unstored["position"] == row) & (unstored["verdict"] == Verdict.KEPT.value)).nonzero()
        return rows.values[first_unstored + found[0]] if len(found) else self.room.store.rows(row).values[0]

    def _serve(self, rows: Rows, packed: list[bytes], events: np.ndarray) -> Iterator[Joined]:
        if len(events) > len(rows.ids):
            yield from self.labels.settle(rows, events[1::2])
            yield from self.labels.overrule(events[1::2])
            rows, events = replace(rows, labels=[None] * len(rows.ids)), events[::2]
        verdicts = events["verdict"]
        (kept,) = (verdicts == Verdict.KEPT.value).nonzero()
        if len(kept) < len(events):
            yield from self.labels.overrule(events)
            if len(early := np.flatnonzero(verdicts == Verdict.MATCHED.value)):
                rows = self._with_early_labels(rows, early.tolist(), events["position"][early])
        self._kept = (kept, events["position"][kept], packed) if len(kept) else None
        yield rows

    def _with_early_labels(self, rows: Rows, chosen: list[int], positions: np.ndarray) -> Rows:
        labels, early, self._early = list(rows.labels), [False] * len(rows.ids), {}
        for i, stored in zip(chosen, self.room.store.labels(positions), strict=True):
            labels[i], early[i] = stored.label, True
            self._early[id(rows.messages[i]), rows.ids[i]] = stored
        return replace(rows, labels=labels, early=early)
