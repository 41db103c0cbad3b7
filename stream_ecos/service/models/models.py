"""A shard's models: which are in memory, and which a checkpoint has yet to save."""

import random
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from stream_ecos.learners.contract import Learner
from stream_ecos.service.checkpoints.catalogue import Catalogue, Key
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.slot import Slot
from stream_ecos.service.models.spool import Spool
from stream_ecos.service.settings import Settings
from stream_ecos.tuning.tuner import Tuner

_MEASURE_EVERY_ROWS = 8
_IDLE_SECONDS = 60
_SMALL_MODEL_BYTES = 50_000


class Models:
    """A checkpoint takes its models a few at a time, between polls. One that is about to change before its
    turn is taken first, so all are saved as they were at `freeze`.
    """

    def __init__(self, catalogue: Catalogue, first: Learner, settings: Settings, monitor: Monitor) -> None:
        self.keys: set[Key] = set(catalogue.places)
        self.resident: OrderedDict[Key, Slot] = OrderedDict()
        """The least recently used first."""
        self.fed: set[Key] = set()
        """Keys that have learned since the optimiser last looked."""
        self.nbytes = 0
        self.evicted = Spool()
        """Changed models that have left memory, and wait for a checkpoint."""
        self.frozen = Spool()
        self._catalogue = catalogue
        self._first = first
        self._new_bytes = max(first.nbytes, _SMALL_MODEL_BYTES)
        self._settings = settings
        self._monitor = monitor
        self._changed: set[Key] = set()
        self._owed: set[Key] = set()

    @property
    def changed(self) -> bool:
        return bool(self._changed or self.evicted)

    def get(self, key: Key, to_change: bool = True) -> Slot:
        """The key's model, brought back into memory or made anew if need be."""
        slot = self.resident.get(key)
        if slot is None:
            slot = self._install(key, self.stored(key) if key in self.keys else None)
        else:
            self.resident.move_to_end(key)
        if to_change:
            self._pay(key)
            self._changed.add(key)
        return slot

    def bring(self, keys: Iterable[Key], deadline: float) -> int:
        """Load models in turn, until `deadline` or a fifth of their memory. Returns how many keys are served."""
        room, count, new = self._settings.model.max_megabytes * 2**20 / 5, 0, set()
        for key in keys:
            if key not in self.resident and key not in new:
                if room <= 0 or time.monotonic() > deadline:
                    break
                if key in self.keys:
                    room -= self.get(key, to_change=False).nbytes
                else:
                    room -= self._new_bytes
                    new.add(key)
            count += 1
        return count

    def stored(self, key: Key) -> Slot:
        """A private copy of a model that is not in memory. Any thread may ask."""
        data = self.evicted.get(key) or self.frozen.get(key) or self._catalogue.read(key)
        return Slot.decode(data, self._settings.optimiser)

    def unlearn(self, key: Key, rows: int) -> None:
        """Start the key's model afresh, if these `rows` are all that it has learned."""
        if key in self.keys and self.get(key).tuner.model.n_learned == self._first.n_learned + rows:
            self._drop(key)
            self._install(key, None)

    def learned(self, key: Key, slot: Slot, rows: int) -> None:
        self.fed.add(key)
        slot.used = time.monotonic()
        slot.unmeasured += rows
        if slot.unmeasured >= _MEASURE_EVERY_ROWS:
            self.nbytes += slot.measure()

    def trim(self, max_bytes: float) -> None:
        """Send models out of memory until the rest fit. One always stays."""
        leavers = self._leavers()
        while self.nbytes > max_bytes and len(self.resident) > 1:
            slot = self.resident[key := next(leavers)]
            self._pay(key)
            if key in self._changed:
                self._changed.remove(key)
                self.evicted.put(key, slot.encode())
            self._drop(key)

    def freeze(self) -> None:
        """Fix the moment that the next checkpoint shows. `frozen` is complete once `pack` says so."""
        self.frozen, self.evicted = self.evicted, Spool()
        self._owed, self._changed = self._changed, set()

    def pack(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._owed and time.monotonic() < deadline:
            self._take(self._owed.pop())
        return not self._owed

    def close(self) -> None:
        for key in list(self.resident):
            self._drop(key)

    def _leavers(self) -> Iterator[Key]:
        """The longest idle first. Then any, since where keys take turns, the longest idle is the next needed."""
        keys, idle_since = list(self.resident), time.monotonic() - _IDLE_SECONDS
        idle = list(takewhile(lambda key: self.resident[key].used < idle_since, keys))
        yield from idle
        active, tuning = keys[len(idle) :], []
        while active:
            key = active.pop(random.randrange(len(active)))
            if self.resident[key].tuner.busy:
                tuning.append(key)
            else:
                yield key
        yield from tuning

    def _pay(self, key: Key) -> None:
        if key in self._owed:
            self._owed.remove(key)
            self._take(key)

    def _take(self, key: Key) -> None:
        self.frozen.put(key, self.resident[key].encode())
        self.nbytes += self.resident[key].measure()

    def _install(self, key: Key, slot: Slot | None) -> Slot:
        if slot is None:
            slot = Slot(Tuner(self._first.copy(), self._settings.optimiser))
            self.keys.add(key)
            self._changed.add(key)
        self.resident[key] = slot
        self.nbytes += slot.measure()
        self._monitor.attach(key, slot.tuner)
        return slot

    def _drop(self, key: Key) -> None:
        self.nbytes -= self.resident.pop(key).nbytes
        self.fed.discard(key)
        self._monitor.detach(key)
