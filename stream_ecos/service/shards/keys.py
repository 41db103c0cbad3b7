"""The admit stage's second half: whether a record's key may have a model in this shard, and for how long."""

import logging
import statistics
import time
from collections.abc import Callable, Iterator

from stream_ecos.learners.contract import Learner
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.settings import ModelSettings
from stream_ecos.service.stages import Decoded, Key, LateLabels, Rejected, Rows

log = logging.getLogger(__name__)
_HOUR_MS = 3_600_000


class KeyAdmission:
    def __init__(self, models: ShardModels, settings: ModelSettings, first: Learner) -> None:
        self.homes_elsewhere: Callable[[list[Key]], dict[Key, int]] = lambda keys: {}
        """For those of these keys whose model another shard has, that shard's partition."""
        self.disowned: dict[Key, int] = {}
        """Keys that got a model here and in a lower partition at once. That one alone goes on."""
        self._models = models
        self._per_key = settings.per == "key"
        self._max_keys = settings.max_keys
        self._idle_ms = settings.idle_seconds and round(1000 * settings.idle_seconds)
        self._step_ms = max(1, min((self._idle_ms or 16 * _HOUR_MS) // 16, _HOUR_MS))
        """How finely a checkpoint keeps the time of a key's last record, and how often keys expire."""
        self._swept = 0
        self._base_has_vectors = {str(name).isdigit() for name in first.feature_names}

    def admit(self, value: Decoded) -> Iterator[Decoded]:
        """Make a model for each new key that has rows, and reject the records of those that can have none."""
        if not isinstance(value, Rows | LateLabels):
            yield value
            return
        messages = value.messages[:1] if value.batch or not self._per_key else value.messages
        keys = [message.key for message in messages] if self._per_key else [None]
        now = round(1000 * time.time())
        stamps = {
            key: m.timestamp if 0 < m.timestamp < now else now for key, m in zip(keys, messages, strict=True)
        }
        new = self._models.touch(stamps, self._step_ms)
        if self._idle_ms:
            self._expire(statistics.median_low(stamps.values()), self._idle_ms, stamps)
        refused = self._refusals(new, stamps, value) if new or self.disowned else {}
        if not refused:
            yield value
            return
        keys = keys if len(keys) == len(value.ids) else keys * len(value.ids)
        for message, key in zip(messages if value.batch else value.messages, keys, strict=False):
            if rejection := refused.get(key):
                yield Rejected(message, rejection.reason, str(rejection))
        if kept := [position for position, key in enumerate(keys) if key not in refused]:
            yield value.take(kept)

    def _expire(self, now: int, idle_ms: int, spared: dict[Key, int]) -> None:
        """By the records' own time, so that an outage or a backlog expires no key that was in use."""
        if now - self._swept >= self._step_ms:
            self._swept = now
            idle = self._models.idle_keys(now, idle_ms + self._step_ms)
            if idle := [key for key in idle if key not in spared]:
                self._models.forget(idle)
                log.info("Forgot the models of idle keys", extra={"keys": len(idle)})

    def _refusals(
        self, new: list[Key], stamps: dict[Key, int], value: Rows | LateLabels
    ) -> dict[Key, Rejection]:
        homes = self.homes_elsewhere(new) | {
            key: self.disowned[key] for key in self.disowned.keys() & stamps.keys()
        }
        homes.pop(None, None)
        refused = {
            key: Rejection(
                Reason.WRONG_PARTITION,
                f"this key's model is in partition {home}: partition all alike, by key",
            )
            for key, home in homes.items()
        }
        for key in new:
            if key not in refused and (rejection := self._welcome(key, stamps[key], value)):
                refused[key] = rejection
        return refused

    def _welcome(self, key: Key, stamp: int, value: Rows | LateLabels) -> Rejection | None:
        if len(self._models.keys) >= self._max_keys:
            hint = "" if self._idle_ms else " (model.idle_seconds lets idle keys make room)"
            return Rejection(Reason.TOO_MANY_KEYS, f"a new key, but model.max_keys is {self._max_keys}{hint}")
        if isinstance(value, Rows):
            if self._base_has_vectors == {value.width is None}:
                ours, theirs = ("named features", "vectors")[:: 1 if value.width is None else -1]
                return Rejection(
                    Reason.BAD_FEATURE, f"this record has {ours}, but model.base has learned {theirs}"
                )
            if key is None and self._per_key:
                log.warning(
                    "model.per is key, but records have none: each partition learns those in a model apart"
                )
            self._models.get(key)
            self._models.keys[key].used = stamp
        return None
