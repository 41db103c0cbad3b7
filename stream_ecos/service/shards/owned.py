"""The shards that this instance owns, and the schedule of their checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.shard import Shard
from stream_ecos.service.stages import Partition

_PACK_SECONDS = 0.01


class OwnedShards:
    def __init__(self, settings: Settings, store: ModelStore) -> None:
        self.by_number: dict[int | None, Shard] = {}
        self._settings = settings
        self._store = store

    def __iter__(self) -> Iterator[Shard]:
        return iter(list(self.by_number.values()))

    def of(self, partition: Partition) -> Shard:
        return self.by_number[partition[1] if self._settings.model.per == "key" else None]

    def add(self, shard: Shard) -> None:
        self.by_number[shard.partition] = shard
        shard.pipeline.keys.home_elsewhere = partial(self._home_elsewhere, shard)
        self._store.add(shard.models)

    def drop(self, shard: Shard) -> None:
        del self.by_number[shard.partition]
        self._store.drop(shard.models)

    @property
    def offsets(self) -> dict[Partition, int]:
        return {partition: offset for shard in self for partition, offset in shard.offsets.items()}

    @property
    def saved(self) -> bool:
        return not any(shard.changed or shard.draft for shard in self)

    @property
    def unsaved_seconds(self) -> float:
        """How long the oldest record that no checkpoint holds has waited, in any shard."""
        return max((shard.unsaved_seconds for shard in self), default=0.0)

    def checkpoint(
        self, queued: int, confirmed: int, commit: Callable[[Mapping[Partition, int]], None], now: bool
    ) -> None:
        """Take each checkpoint under way a step further, and begin those that are due, or all if `now`.

        `queued` and `confirmed` count outputs. A finished checkpoint's offsets go to `commit`.
        """
        for shard in sorted(self, key=lambda shard: shard.checkpointed_at):
            if not shard.draft and shard.changed and (now or self._due(shard)):
                shard.begin_checkpoint(queued)
            if shard.continue_checkpoint(confirmed, _PACK_SECONDS):
                commit(shard.saved)

    def _due(self, shard: Shard) -> bool:
        """One shard at a time holds a second copy of its changed models, until the write begins."""
        old = time.monotonic() - shard.checkpointed_at >= self._settings.checkpoint.every_seconds
        if not old and shard.models.evicted.nbytes <= self._store.max_bytes / 2 / len(self.by_number):
            return False
        return not any(other.draft and other.models.packing for other in self)

    def _home_elsewhere(self, shard: Shard, key: bytes) -> str | None:
        homes = (other for other in self if key in other.models.keys and not other.repartitioned)
        return next((home.name for home in homes if home is not shard), None)
