"""The admit stage's second half: whether a record's key may have a model in this shard."""

import logging
from collections.abc import Callable, Iterator

from stream_ecos.learners.contract import Learner
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.settings import ModelSettings
from stream_ecos.service.stages import Decoded, Key, LateLabels, Rejected, Rows

log = logging.getLogger(__name__)


class KeyAdmission:
    def __init__(self, models: ShardModels, settings: ModelSettings, first: Learner) -> None:
        self.home_elsewhere: Callable[[bytes], str | None] = lambda key: None
        """The name of another shard that has this key's model."""
        self._models = models
        self._per_key = settings.per == "key"
        self._max_keys = settings.max_keys
        self._base_has_vectors = {str(name).isdigit() for name in first.feature_names}

    def admit(self, value: Decoded) -> Iterator[Decoded]:
        """Make a model for each new key that has rows, and reject the records of those that can have none."""
        if not isinstance(value, Rows | LateLabels):
            yield value
            return
        keys = [message.key for message in value.messages] if self._per_key else [None]
        refused: dict[Key, Rejection] = {}
        for key in dict.fromkeys(keys):
            if key not in self._models.keys and (rejection := self._welcome(key, value)):
                refused[key] = rejection
        if not refused:
            yield value
            return
        keys = keys if self._per_key else keys * len(value.ids)
        for message, key in zip(value.messages[: 1 if value.batch else None], keys, strict=False):
            if rejection := refused.get(key):
                yield Rejected(message, rejection.reason, str(rejection))
        if kept := [position for position, key in enumerate(keys) if key not in refused]:
            yield value.take(kept)

    def _welcome(self, key: Key, value: Rows | LateLabels) -> Rejection | None:
        if len(self._models.keys) >= self._max_keys:
            return Rejection(Reason.TOO_MANY_KEYS, f"a new key, but model.max_keys is {self._max_keys}")
        if key is not None and (home := self.home_elsewhere(key)):
            return Rejection(
                Reason.WRONG_PARTITION, f"this key's model is in {home}: partition all alike, by key"
            )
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
        return None
