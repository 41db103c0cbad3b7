"""A shard's models: which are in memory, and which a checkpoint has yet to save."""

import time
from collections import OrderedDict

from stream_ecos.estimators.learner import Learner
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.slot import Slot
from stream_ecos.service.state.catalogue import Catalogue, Key
from stream_ecos.service.watch.monitor import Monitor
from stream_ecos.tuning.tuner import Tuner

_MEASURE_EVERY_ROWS = 8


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
        self.evicted_bytes = 0
        """Of changed models that have left memory, and wait in their saved form for a checkpoint."""
        self.frozen: dict[Key, bytes] = {}
        self._catalogue = catalogue
        self._first = first
        self._settings = settings
        self._monitor = monitor
        self._nbytes = 0
        self._changed: set[Key] = set()
        self._owed: set[Key] = set()
        self._evicted: dict[Key, bytes] = {}

    @property
    def changed(self) -> bool:
        return bool(self._changed or self._evicted)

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

    def stored(self, key: Key) -> Slot:
        """A private copy of a model that is not in memory. Any thread may ask."""
        data = self._evicted.get(key) or self.frozen.get(key) or self._catalogue.read(key)
        return Slot.decode(data, self._settings.optimiser)

    def unlearn(self, key: Key, rows: int) -> None:
        """Start the key's model afresh, if these `rows` are all that it has learned."""
        if key in self.keys and self.get(key).tuner.model.n_learned == self._first.n_learned + rows:
            self._drop(key)
            self._install(key, None)

    def learned(self, key: Key, slot: Slot, rows: int) -> None:
        self.fed.add(key)
        slot.unmeasured += rows
        if slot.unmeasured >= _MEASURE_EVERY_ROWS:
            self._nbytes += slot.measure()

    def trim(self, max_bytes: float) -> None:
        """Send the longest idle models out of memory until the rest fit. The last one used always stays."""
        while self._nbytes > max_bytes and len(self.resident) > 1:
            key, slot = next(iter(self.resident.items()))
            self._pay(key)
            if key in self._changed:
                self._changed.remove(key)
                self.evicted_bytes -= len(self._evicted.get(key, b""))
                self._evicted[key] = slot.encode()
                self.evicted_bytes += len(self._evicted[key])
            self._drop(key)

    def freeze(self) -> None:
        """Fix the moment that the next checkpoint shows. `frozen` is complete once `pack` says so."""
        self.frozen = self._evicted
        self._evicted, self.evicted_bytes = {}, 0
        self._owed, self._changed = self._changed, set()

    def pack(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._owed and time.monotonic() < deadline:
            self._take(self._owed.pop())
        return not self._owed

    def close(self) -> None:
        for key in list(self.resident):
            self._drop(key)

    def _pay(self, key: Key) -> None:
        if key in self._owed:
            self._owed.remove(key)
            self._take(key)

    def _take(self, key: Key) -> None:
        self.frozen[key] = self.resident[key].encode()
        self._nbytes += self.resident[key].measure()

    def _install(self, key: Key, slot: Slot | None) -> Slot:
        if slot is None:
            slot = Slot(Tuner(self._first.copy(), self._settings.optimiser))
            self.keys.add(key)
            self._changed.add(key)
        self.resident[key] = slot
        self._nbytes += slot.measure()
        self._monitor.attach(key, slot.tuner)
        return slot

    def _drop(self, key: Key) -> None:
        self._nbytes -= self.resident.pop(key).nbytes
        self.fed.discard(key)
        self._monitor.detach(key)
