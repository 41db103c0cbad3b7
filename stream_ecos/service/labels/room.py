"""The store of what waits, together with its limits and its deadlines."""

from collections.abc import Callable, Iterator

import numpy as np

from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.deadlines import Deadlines
from stream_ecos.service.labels.index import Limits
from stream_ecos.service.labels.layout import COST_UNIT, REPLACED, REUSED, STORED, UNDATED, State
from stream_ecos.service.labels.letters import Letters
from stream_ecos.service.labels.store import WaitingStore
from stream_ecos.service.settings.labels import LabelSettings
from stream_ecos.service.stages import Label, Matched, Rejected


class WaitingRoom:
    """Events go through it in rounds: `end_waits`, then `offer`, then storing what was kept, then `make_room`."""

    def __init__(
        self,
        store: WaitingStore,
        settings: LabelSettings,
        default: Callable[[], Label | None],
        letters: Letters,
        account: LabelAccount,
    ) -> None:
        self.store, self.index = store, store.index
        self.deadlines = Deadlines(store, settings, default, letters, account)
        self.holding = settings.default is not None
        """Whether every row waits out its time, whether or not its label has come."""
        self.in_order = True
        """False while a partition that may have older records cannot be read. No wait ends then."""
        self._settings = settings
        self._account = account
        self._due = 0
        self.share_limits(1)

    def share_limits(self, shards: int) -> None:
        self.max_bytes = self._settings.max_gigabytes * 2**30 / shards
        self._limits = Limits.of(self.max_bytes, self._settings.max_megabytes * 2**20 / shards)

    @property
    def rows(self) -> int:
        return self.index.count(State.WAITING)

    @property
    def early_labels(self) -> int:
        return self.index.count(State.EARLY)

    @property
    def pending(self) -> int:
        """The rows and the labels that wait."""
        return self.index.count(*STORED)

    @property
    def nbytes(self) -> int:
        """What counts against the disk limit."""
        return self.index.cost(*STORED) * COST_UNIT

    @property
    def fill(self) -> float:
        """The share that is used of the tighter limit."""
        return max(self.index.cost(*STORED) / self._limits.cost, self.pending / self._limits.stored)

    def compact(self) -> None:
        """Positions may change, so no round may be under way."""
        if self.store.compact():
            self._restart()

    def end_waits(self, time: int) -> Iterator[Matched | Rejected]:
        """End those that are over when a record of this time comes."""
        if self.in_order and time >= self._due:
            yield from self.deadlines.reach(time)
            self._due = self.deadlines.due()

    def offer(self, events: np.ndarray, start: int) -> int:
        """Decide the events from `start`, up to the one whose place is returned."""
        due, tally = self._due if self.in_order else UNDATED, self.index.tally
        end = self.index.offer(events, start, due, self._limits, self.deadlines.memory, self.holding)
        self._account.lose("replaced", tally.item(REPLACED))
        self._account.reused_ids += tally.item(REUSED)
        tally[REPLACED] = tally[REUSED] = 0
        return end

    def make_room(self) -> Iterator[Rejected]:
        return self.deadlines.make_room(self._limits)

    def withdraw(self, rows: np.ndarray) -> None:
        """These rows are not to wait after all. A label that was held for one goes back to waiting for its row."""
        held = self.index.labels_of(rows)
        self.index.retire(rows, State.GONE)
        if len(held := held[held >= 0]):
            self.index.retire(held, State.EARLY, self.index.entries["cost"][held])
            self._restart()

    def _restart(self) -> None:
        self.deadlines.restart()
        self._due = 0
