"""A shard's models: which are in memory, and which a checkpoint has yet to save."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

from stream_ecos.learners.contract import Learner
from stream_ecos.service.checkpoints.catalogue import Catalogue, Entry
from stream_ecos.service.checkpoints.manifest import Segment
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.models.spool import Spool
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Key

_MEASURE_EVERY_ROWS = 8
_FEW_MODELS = 1000
"""Up to this many are counted after every row. More are counted as they are saved."""
_IDLE_SECONDS = 60
_SMALL_MODEL_BYTES = 10_000


class KeyScores(Protocol):
    """How well each key is doing. The metrics keep this, and a checkpoint saves it with the key."""

    def pack(self, keys: Sequence[Key]) -> list[bytes]: ...

    def restore(self, keys: Sequence[Key], values: Sequence[bytes]) -> None: ...

    def forget(self, keys: Sequence[Key]) -> None: ...


@dataclass
class _Frozen:
    """What the checkpoint under way will hold."""

    models: Spool = field(default_factory=Spool)
    unpacked: set[Key] = field(default_factory=set)
    """Keys whose models are still to be put in `models`."""
    entries: dict[Key, Entry] = field(default_factory=dict)
    forgotten: set[Key] = field(default_factory=set)


class ShardModels:
    """A checkpoint takes its models a few at a time, between polls. One that is about to change before its
    turn is taken first, so all are saved as they were at `freeze`.
    """

    def __init__(
        self, catalogue: Catalogue, first: Learner, settings: Settings, scores: Callable[[], KeyScores]
    ) -> None:
        saved = [entry for _, entry in catalogue.places.values()]
        self.keys = {entry.key: Entry(entry.key, nodes=entry.nodes, used=entry.used) for entry in saved}
        """All of them, in memory or not."""
        self.resident: dict[Key, LiveModel] = {}
        self.fed: set[Key] = set()
        """Keys with a tuner that have learned since the optimiser last looked."""
        self.nbytes = 0
        self.nodes = sum(entry.nodes for entry in saved)
        self.counts = Counter(dict.fromkeys(first.counters, 0))
        self.evicted = Spool()
        """Changed models that have left memory, and wait for a checkpoint."""
        self._catalogue = catalogue
        self._first, self._first_counts = first, LiveModel(first.copy()).counted
        self._new_bytes = max(first.nbytes, _SMALL_MODEL_BYTES)
        self._settings = settings
        self._tuned_from = (
            first.n_learned + settings.optimiser.fewest_rows if settings.optimiser.enabled else math.inf
        )
        """How many rows a key's model must have learned to get a tuner."""
        self._scores = scores
        self._changed: set[Key] = set()
        self._forgotten: set[Key] = set()
        self._frozen = _Frozen()

    def open(self) -> None:
        """Hand over the saved scores. A single model is loaded at once, for the metrics."""
        places = self._catalogue.places
        self._scores().restore(list(places), [entry.scores for _, entry in places.values()])
        if len(self.keys) == 1:
            self.get(next(iter(self.keys)), to_change=False)

    def close(self) -> None:
        self._scores().forget(list(self.keys))

    @property
    def changed(self) -> bool:
        return bool(self._changed or self.evicted or self._forgotten)

    @property
    def packing(self) -> bool:
        return bool(self._frozen.unpacked)

    def get(self, key: Key, to_change: bool = True) -> LiveModel:
        """The key's model, brought back into memory or made anew if need be."""
        live = self.resident.get(key) or self._install(key)
        if to_change:
            if key in self._frozen.unpacked:
                self._pack(key)
            self._changed.add(key)
        return live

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

    def stored(self, key: Key) -> LiveModel:
        """A private copy of a model that is not in memory. Any thread may ask."""
        data = self.evicted.get(key) or self._frozen.models.get(key) or self._catalogue.read(key)
        return LiveModel.decode(data, self._settings.optimiser)

    def some_key(self) -> list[Key]:
        """The key of one model in memory, if there is any. Any thread may ask."""
        return list(islice(self.resident, 1))

    def tuned(self, keys: Iterable[Key]) -> list[Key]:
        """Those of these keys that have a tuner, or that get one now because they have learned enough."""
        found = []
        for key in keys:
            live = self.resident.get(key) or self._install(key)
            if live.earned and not live.tuner:
                self.get(key).give_tuner(self._settings.optimiser)
            if live.tuner:
                found.append(key)
        return found

    def served(self, key: Key, live: LiveModel, rows: int) -> None:
        if live.tuner:
            self.fed.add(key)
        live.touched = time.monotonic()
        live.unmeasured += rows
        if live.tuner or len(self.resident) <= _FEW_MODELS:
            self._count(key, live)
        elif live.unmeasured >= _MEASURE_EVERY_ROWS:
            self._measure(key, live)

    def touch(self, stamps: dict[Key, int], step: int) -> list[Key]:
        """Note the time of these keys' latest records, and return those that are new.

        A checkpoint keeps that time to within `step`, even for a model that learns nothing.
        """
        new = []
        for key, stamp in stamps.items():
            if (entry := self.keys.get(key)) is None:
                new.append(key)
            elif stamp > entry.used:
                if stamp // step != entry.used // step:
                    self.get(key)
                entry.used = stamp
        return new

    def idle_keys(self, now: int, idle: int) -> list[Key]:
        """A key that was saved without a time counts as idle from now on."""
        for entry in self.keys.values():
            entry.used = entry.used or now
        return [key for key, entry in self.keys.items() if now - entry.used > idle]

    def configure(self, parameters: dict[str, Any]) -> None:
        """Give every model these parameters. Each keeps what it has learned."""
        for key in self.keys:
            resident = key in self.resident
            self.get(key).steered.configure(**parameters)
            if not resident:
                self._drop(key, keep=True)

    def forget(self, keys: Sequence[Key]) -> None:
        for key in keys:
            if key in self.resident:
                self._drop(key, keep=False)
            self.nodes -= self.keys.pop(key).nodes
            self.evicted.discard(key)
        self._forgotten.update(keys)
        self._scores().forget(keys)

    def trim(self, max_bytes: float) -> None:
        """Send models out of memory until the rest fit. One always stays."""
        leavers = self._leavers()
        while self.nbytes > max_bytes and len(self.resident) > 1:
            self._drop(next(leavers), keep=True)

    def freeze(self) -> None:
        """Fix the moment that the next checkpoint shows. Then call `pack` until it is done, and `write`."""
        keys = list(self._changed.union(self.evicted))
        entries = {
            key: Entry(key, 0, 0, self.keys[key].nodes, self.keys[key].used, scores)
            for key, scores in zip(keys, self._scores().pack(keys), strict=True)
        }
        self._frozen = _Frozen(self.evicted, self._changed, entries, self._forgotten)
        self.evicted, self._changed, self._forgotten = Spool(), set(), set()

    def pack(self, seconds: float) -> bool:
        deadline, unpacked = time.monotonic() + seconds, self._frozen.unpacked
        while unpacked and time.monotonic() < deadline:
            self._pack(unpacked.pop())
        return not unpacked

    def write(self, generation: int) -> list[Segment]:
        """It blocks, so give it a thread."""
        frozen = self._frozen
        segments = self._catalogue.write(
            generation, [*frozen.entries.values()], frozen.models, frozen.forgotten
        )
        self._frozen = _Frozen()
        return segments

    def _leavers(self) -> Iterator[Key]:
        """The idle first. Then any, since where keys take turns, the longest idle is the next that is needed."""
        idle_since, keys = time.monotonic() - _IDLE_SECONDS, list(self.resident)
        yield from [key for key, live in self.resident.items() if live.touched < idle_since]
        tuning = []
        while keys:
            at = random.randrange(len(keys))
            keys[at], keys[-1] = keys[-1], keys[at]
            if live := self.resident.get(key := keys.pop()):
                if live.tuner and live.tuner.busy:
                    tuning.append(key)
                else:
                    yield key
        yield from tuning

    def _measure(self, key: Key, live: LiveModel) -> None:
        entry, nodes = self.keys[key], live.model.n_nodes
        self.nodes += nodes - entry.nodes
        entry.nodes, live.earned = nodes, live.model.n_learned >= self._tuned_from
        self.nbytes += live.measure()

    def _count(self, key: Key, live: LiveModel) -> None:
        self._measure(key, live)
        live.count(self.counts)

    def _pack(self, key: Key) -> None:
        frozen, live = self._frozen, self.resident[key]
        self._count(key, live)
        frozen.unpacked.discard(key)
        frozen.entries[key].nodes = self.keys[key].nodes
        frozen.models.put(key, live.encode())

    def _install(self, key: Key) -> LiveModel:
        if key in self.keys:
            live = self.stored(key)
            live.model.reading.max_columns = self._first.reading.max_columns
            self.resident[key] = live
        else:
            live = self.resident[key] = LiveModel(self._first.copy(), self._first_counts)
            if self._settings.model.per == "topic":
                live.give_tuner(self._settings.optimiser)
            self.keys[key] = Entry(key)
            self._changed.add(key)
        self._measure(key, live)
        return live

    def _drop(self, key: Key, keep: bool) -> None:
        if key in self._frozen.unpacked:
            self._pack(key)
        self._count(key, live := self.resident[key])
        self.nbytes -= live.nbytes
        self.fed.discard(key)
        if keep and key in self._changed:
            self.evicted.put(key, live.encode())
        self._changed.discard(key)
        del self.resident[key]
