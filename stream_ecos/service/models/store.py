"""The one owner of the live models and of their lock."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.models.view import NODE_CHANGES, Busy, Totals, Versioned
from stream_ecos.service.stages import Key

_PATIENCE_SECONDS = 10


class ModelStore:
    """The loop's thread changes it. Other threads know it only as a `ModelsView`."""

    def __init__(self, max_megabytes: float) -> None:
        self.lock = threading.Lock()
        """Held while a live model learns, is replaced or is read."""
        self.shards: tuple[ShardModels, ...] = ()
        self.max_bytes = max_megabytes * 2**20
        self.last_tuned: Key = None
        self._former_counts = Counter(dict.fromkeys(NODE_CHANGES, 0))

    def add(self, models: ShardModels) -> None:
        models.open()
        self.shards = (*self.shards, models)

    def drop(self, models: ShardModels) -> None:
        self.shards = tuple(other for other in self.shards if other is not models)
        self._former_counts.update(models.counts)
        models.close()

    @property
    def overfull(self) -> bool:
        """Whether changed models leave memory faster than checkpoints can save them."""
        return sum(models.evicted.nbytes for models in self.shards) > self.max_bytes

    def trim(self, reading: ShardModels) -> None:
        """Keep the models within their memory, at the cost of the largest shard but the one being read."""
        excess = sum(models.nbytes for models in self.shards) - self.max_bytes
        if excess > 0:
            for models in sorted(self.shards, key=lambda models: (models is reading, -models.nbytes)):
                before = models.nbytes
                models.trim(before - excess)
                excess -= before - models.nbytes

    @contextmanager
    def reading(self, key: Key, *, briefly: bool) -> Iterator[Versioned | None]:
        if not self.lock.acquire(timeout=_PATIENCE_SECONDS):
            raise Busy("the model is busy; try again")
        try:
            found = self._resident(key)
            if found and briefly:
                yield found
                return
            found = found and replace(found, model=found.model.copy())
        finally:
            self.lock.release()
        yield found or self._stored(key)

    def featured(self) -> Versioned | None:
        keys = [self.last_tuned, *(key for models in self.shards for key in models.some_key())]
        return next(filter(None, (self._resident(key) for key in keys)), None)

    def totals(self) -> Totals:
        sizes = [(len(models.keys), len(models.resident), models.nodes) for models in self.shards]
        return Totals(*map(sum, zip(*sizes, strict=True)))

    def nodes_of(self, key: Key) -> int:
        return max((entry.nodes for models in self.shards if (entry := models.keys.get(key))), default=0)

    def counts(self) -> dict[str, int]:
        changes = self._former_counts.copy()
        for models in self.shards:
            changes.update(models.counts)
        return dict(changes)

    def _resident(self, key: Key) -> Versioned | None:
        found = [live for models in self.shards if (live := models.resident.get(key))]
        live = max(found, key=lambda live: live.touched, default=None)
        return Versioned(key, live.model, live.version, live.importances) if live else None

    def _stored(self, key: Key) -> Versioned | None:
        found = [models.stored(key) for models in self.shards if key in models.keys]
        live = max(found, key=lambda live: live.saved, default=None)
        return Versioned(key, live.model, live.version, live.importances) if live else None
