"""The shards that this instance owns, and the schedule of their checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from stream_ecos.service.checkpoints.catalogue import Key
from stream_ecos.service.labels.joins import Partition
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.shard import Shard
from stream_ecos.tuning.tuner import Tuner

_PACK_SECONDS = 0.01


class Holdings:
    def __init__(self, settings: Settings) -> None:
        self.shards: dict[int | None, Shard] = {}
        self._settings = settings
        self._max_bytes = settings.model.max_megabytes * 2**20

    def __iter__(self) -> Iterator[Shard]:
        return iter(list(self.shards.values()))

    def of(self, partition: Partition) -> Shard:
        return self.shards[partition[1] if self._settings.model.per == "key" else None]

    def add(self, shard: Shard) -> None:
        self.shards[shard.partition] = shard
        shard.pipeline.home_elsewhere = partial(self._home_elsewhere, shard)
        if shard.partition is None and shard.models.keys:
            shard.models.get(None, to_change=False)  # for the metrics, before the first record

    def drop(self, shard: Shard) -> None:
        del self.shards[shard.partition]
        shard.models.close()

    @property
    def offsets(self) -> dict[Partition, int]:
        return {partition: offset for shard in self for partition, offset in shard.offsets.items()}

    @property
    def saved(self) -> bool:
        return not any(shard.changed or shard.draft for shard in self)

    @property
    def overfull(self) -> bool:
        """Whether changed models leave memory faster than checkpoints can save them."""
        return sum(shard.models.evicted.nbytes for shard in self) > self._max_bytes

    def trim(self, reading: Shard) -> None:
        """Keep the models within their memory, at the cost of the largest shard but the one being read."""
        excess = sum(shard.models.nbytes for shard in self) - self._max_bytes
        if excess > 0:
            for shard in sorted(self, key=lambda shard: (shard is reading, -shard.models.nbytes)):
                before = shard.models.nbytes
                shard.models.trim(before - excess)
                excess -= before - shard.models.nbytes

    def checkpoint(
        self, queued: int, confirmed: int, commit: Callable[[Mapping[Any, int]], None], now: bool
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
        if not old and shard.models.evicted.nbytes <= self._max_bytes / 2 / len(self.shards):
            return False
        return not any(other.draft and not other.draft.writing for other in self)

    def load_stored(self, key: Key) -> Tuner | None:
        """A private copy of an idle model, for any thread."""
        slots = [shard.models.stored(key) for shard in self if key in shard.models.keys]
        return max(slots, key=lambda slot: slot.saved).tuner if slots else None

    def _home_elsewhere(self, shard: Shard, key: bytes) -> str | None:
        homes = (other for other in self if key in other.models.keys and not other.repartitioned)
        return next((home.name for home in homes if home is not shard), None)
