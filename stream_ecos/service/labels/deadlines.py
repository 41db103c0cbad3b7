"""What ends a wait, other than a partner: time, and want of room.

Both depend only on the records so far, so they happen at the same record however records are batched.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from stream_ecos.service.labels import letters
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.index import Limits
from stream_ecos.service.labels.layout import REMEMBERED, UNDATED, State
from stream_ecos.service.labels.store import WaitingStore
from stream_ecos.service.reasons import Reason
from stream_ecos.service.settings.labels import LabelSettings
from stream_ecos.service.stages import Label, Matched, Message, Rejected

PIECE = 4096
"""The most rows or labels that are read from disk at once."""
_THINNING = 32
"""A full store is thinned by one part in so many."""
_EARLY_SHARE = 8
"""In a full store, labels without rows keep one part in so many, so that they cannot push the rows out."""
_MAX_SPAN_MS = 2**50


@dataclass
class _Sweep:
    """A walk through the entries, oldest first, that stays `span` milliseconds behind the records."""

    span: int
    step: int
    """It moves when the time passes a multiple of this, so that it has many entries to end at once."""
    states: tuple[State, ...]
    end: Callable[[np.ndarray], Iterator[Matched | Rejected]]
    position: int = 0


class Deadlines:
    def __init__(
        self,
        store: WaitingStore,
        settings: LabelSettings,
        default: Callable[[], Label | None],
        dead: letters.Letters,
        account: LabelAccount,
    ) -> None:
        self._store, self._index = store, store.index
        self._default, self._letters, self._account = default, dead, account
        horizon = math.ceil(min(settings.horizon_seconds * 1000, _MAX_SPAN_MS))
        wait = math.ceil(settings.wait_seconds * 1000) if settings.wait_seconds else horizon
        self._span = max(horizon, wait)
        self.memory = 2 * self._span
        """How long after a row its id counts as joined. That is at least a horizon after its label."""
        step = max(min(wait // 64, 1000), wait // 1024)
        self._sweeps = [
            _Sweep(wait, step or 1, (State.WAITING,), self._end_rows),
            _Sweep(horizon, horizon // 1024 or 1, (State.EARLY,), self._end_labels),
            _Sweep(8 * self._span, self._span, REMEMBERED, self._forget),
        ]

    def restart(self) -> None:
        """Positions in the index have changed."""
        for sweep in self._sweeps:
            sweep.position = 0

    def due(self) -> int:
        """A time before which no wait ends, not even that of an entry that is still to be made."""
        times, clock, due = self._index.entries["time"], self._index.clock, UNDATED
        for sweep in self._sweeps:
            oldest = times.item(sweep.position) if sweep.position < len(times) else UNDATED
            due = min(
                due,
                ((clock if oldest == UNDATED else oldest) + sweep.span) // sweep.step * sweep.step
                + sweep.step,
            )
        return due

    def reach(self, time: int, rows_only: bool = False) -> Iterator[Matched | Rejected]:
        """End the waits that are over at `time`."""
        for sweep in self._sweeps[: 1 if rows_only else None]:
            end = self._index.first_at(time - time % sweep.step - sweep.span, sweep.position)
            for positions in self._index.scan(sweep.states, sweep.position, end):
                for piece in _pieces(positions):
                    yield from sweep.end(piece)
            sweep.position = end

    def make_room(self, limits: Limits) -> Iterator[Rejected]:
        index = self._index
        cost, count, remembered = index.excess(limits)
        while cost > 0 or count > 0:
            early_cost = index.cost(State.EARLY) - limits.cost // _EARLY_SHARE if cost > 0 else 0
            early_count = index.count(State.EARLY) - limits.stored // _EARLY_SHARE if count > 0 else 0
            cost, count = (
                (cost + limits.cost // _THINNING) * (cost > 0),
                (count + limits.stored // _THINNING) * (count > 0),
            )
            if early_cost > 0 or early_count > 0:
                for piece in _pieces(
                    index.thin(State.EARLY, min(cost, early_cost + limits.cost // _THINNING), count)
                ):
                    yield from self._end_labels(piece, letters.NO_ROOM)
            else:
                for piece in _pieces(index.thin(State.WAITING, cost, count)):
                    yield from self._drop(piece, letters.ROW_DROPPED)
            cost, count, remembered = index.excess(limits)
        if remembered > 0:
            self._forget_oldest(remembered + limits.remembered // _THINNING)

    def drop_all(self) -> Iterator[Rejected]:
        for state, end in ((State.WAITING, self._drop), (State.EARLY, self._end_labels)):
            for positions in self._index.scan([state]):
                for piece in _pieces(positions):
                    yield from end(piece, letters.OUTDATED)

    def _drop(self, rows: np.ndarray, cause: str) -> Iterator[Rejected]:
        held = self._index.labels_of(rows)
        self._index.retire(rows, State.DROPPED)
        self._account.lose("dropped", len(rows))
        yield from self._reject(held[held >= 0], Reason.ROW_DROPPED, cause)

    def _end_rows(self, rows: np.ndarray) -> Iterator[Matched]:
        """Learn each row with its label or the default. Without either, it expires."""
        index, default, held = self._index, self._default(), self._index.labels_of(rows)
        if default is None:
            index.retire(rows[held < 0], State.EXPIRED)
            self._account.lose("expired", int(np.count_nonzero(held < 0)))
            rows, held = rows[held >= 0], held[held >= 0]
        if default is None and not len(rows):
            return
        stored, has_label = self._store.rows(rows), held >= 0
        messages = [Message("", -1, -1, -1, key, None) for key in stored.keys]
        labels = [default] * len(rows)
        for i, label in zip(
            np.flatnonzero(has_label).tolist(), self._store.labels(held[has_label]), strict=True
        ):
            messages[i], labels[i] = label.message, label.label
        index.retire(rows[has_label], State.JOINED, index.entries["digest"][held[has_label]])
        index.retire(rows[~has_label], State.DEFAULTED)
        index.retire(held[has_label], State.GONE)
        self._account.defaulted += int(np.count_nonzero(~has_label))
        yield from stored.matched(messages, labels)

    def _end_labels(self, labels: np.ndarray, cause: str = letters.NO_ROW) -> Iterator[Rejected]:
        self._account.lose("unknown", len(labels))
        return self._reject(labels, Reason.NO_ROW, cause)

    def _reject(self, labels: np.ndarray, reason: Reason, cause: str) -> Iterator[Rejected]:
        self._index.retire(labels, State.GONE)
        return (self._letters.of(label, reason, cause) for label in self._store.labels(labels))

    def _forget(self, positions: np.ndarray) -> Iterator[Rejected]:
        self._index.retire(positions, State.GONE)
        return iter(())

    def _forget_oldest(self, count: int) -> None:
        index = self._index
        for positions in index.scan(REMEMBERED):
            entries = index.entries[positions[:count]]
            learned = np.isin(entries["state"], (State.JOINED, State.DEFAULTED))
            self._account.lose(
                "forgotten", int(np.count_nonzero(learned & (entries["time"] >= index.clock - self._span)))
            )
            index.retire(positions[:count], State.GONE)
            if (count := count - len(entries)) <= 0:
                return


def _pieces(positions: np.ndarray) -> Iterator[np.ndarray]:
    return (positions[at : at + PIECE] for at in range(0, len(positions), PIECE))
