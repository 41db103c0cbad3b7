"""The shards that this instance owns, and the schedule of their checkpoints."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial

from stream_ecos.service.background import in_background
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.metrics.health import Health
from stream_ecos.service.metrics.problems import ProblemKind
from stream_ecos.service.metrics.text import key_text
from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.directory import KeyDirectory
from stream_ecos.service.shards.shard import Shard
from stream_ecos.service.stages import Key, Partition

log = logging.getLogger(__name__)
_PACK_SECONDS = 0.01, 1.0
_HANGING_SECONDS = 60


class OwnedShards:
    def __init__(self, settings: Settings, store: ModelStore) -> None:
        self.by_number: dict[int | None, Shard] = {}
        self._settings = settings
        self._store = store
        self._directory = KeyDirectory(settings.checkpoint.state)
        self._looking: Future[None] | None = None
        self._looked_at = -math.inf
        self._turned_at = time.monotonic()

    def __iter__(self) -> Iterator[Shard]:
        return iter(list(self.by_number.values()))

    def of(self, partition: Partition) -> Shard:
        return self.by_number[partition[1] if self._settings.model.per == "key" else None]

    def add(self, shard: Shard) -> None:
        self.by_number[shard.partition] = shard
        shard.pipeline.keys.homes_elsewhere = partial(self._homes_elsewhere, shard)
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

    def report_store(self, health: Health) -> None:
        now = time.monotonic()
        writing = (
            shard
            for shard in self
            if shard.draft and shard.draft.writing and now - shard.draft.began > _HANGING_SECONDS
        )
        if slow := next(writing, None):
            health.report(
                ProblemKind.STATE_STORE,
                f"A checkpoint in {slow.checkpoints.folder.location} has been under way for more than a minute.",
                "Look at the disk or the object store. Learning goes on, but a crash would repeat all since the last "
                "checkpoint.",
            )
        else:
            health.clear(ProblemKind.STATE_STORE)

    def checkpoint(
        self, queued: int, confirmed: int, commit: Callable[[Mapping[Partition, int]], None], now: bool
    ) -> None:
        """Take each checkpoint under way a step further, and begin those that are due, or all if `now`.

        `queued` and `confirmed` count outputs. A finished checkpoint's offsets go to `commit`. Copying models
        may take as long as the loop has just spent on records, so that a checkpoint keeps up with long polls.
        """
        least, most = _PACK_SECONDS
        seconds = min(max(least, time.monotonic() - self._turned_at), most)
        for shard in sorted(self, key=lambda shard: shard.checkpointed_at):
            if not shard.draft and shard.changed and (now or self._due(shard)):
                shard.begin_checkpoint(queued)
            if shard.continue_checkpoint(confirmed, seconds):
                commit(shard.saved)
        if time.monotonic() - self._looked_at >= max(1, self._settings.checkpoint.every_seconds):
            self.look_around()
        self._turned_at = time.monotonic()

    def _due(self, shard: Shard) -> bool:
        """One shard at a time holds a second copy of its changed models, until the write begins."""
        old = time.monotonic() - shard.checkpointed_at >= self._settings.checkpoint.every_seconds
        if not old and shard.models.evicted.nbytes <= self._store.max_bytes / 2 / len(self.by_number):
            return False
        return not any(other.draft and other.models.packing for other in self)

    def look_around(self) -> Future[None]:
        """Learn, in the background, where the keys of all instances have their models."""
        if self._looking is None or self._looking.done():
            self._looking, self._looked_at = in_background(self._look_around), time.monotonic()
        return self._looking

    def _look_around(self) -> None:
        if not any(shard.has_siblings for shard in self):
            return
        try:
            self._directory.refresh()
        except StateError as error:
            return log.warning("Cannot see which keys the other partitions have: %s", error)
        for shard in self:
            keys, homes = shard.pipeline.keys, self._directory.homes([*shard.models.keys])
            disowned: dict[Key, int] = {
                key: home for key, home in homes.items() if key is not None and home < (shard.partition or 0)
            }
            for key in disowned.keys() - keys.disowned.keys():
                log.warning(
                    "Key %r has come in partitions %d and %d, and has a model in each. Only the first goes on: "
                    "partition all alike, by key",
                    *(key_text(key), disowned[key], shard.partition),
                )
            keys.disowned = disowned

    def _homes_elsewhere(self, shard: Shard, keys: list[Key]) -> dict[Key, int]:
        """Our own shards are known as they are now, and the others as they were last saved."""
        homes = {key: home for key, home in self._directory.homes(keys).items() if home not in self.by_number}
        for other in self:
            if other is not shard and other.partition is not None and not other.repartitioned:
                homes |= dict.fromkeys(filter(other.models.keys.__contains__, keys), other.partition)
        return homes
