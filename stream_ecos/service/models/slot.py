"""One key's model, with the daemon's caps on what it may come to know."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records.values import MAX_TEXT, Label, Row
from stream_ecos.service.settings import RecordSettings
from stream_ecos.storage.archive import pack, unpack
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Tuner

_OVERHEAD_BYTES = 12_000
"""The Python objects and working arrays around a small model."""


class Slot:
    __slots__ = ("classes", "names", "nbytes", "saved", "tuner", "unmeasured", "used")

    def __init__(self, tuner: Tuner, classes: Iterable[Label] = (), names: Iterable[str] = ()) -> None:
        self.tuner = tuner
        self.classes: dict[Any, None] = dict.fromkeys([None, *classes])
        self.names = dict.fromkeys(names)
        self.used = time.monotonic()
        self.saved = 0.0
        """When it was encoded. After a change of partitions, this tells a key's live model from its old one."""
        self.nbytes = 0
        self.unmeasured = 0
        """Rows since `nbytes` was last measured."""

    def measure(self) -> int:
        """Bring `nbytes` up to date, and return its growth."""
        before, self.unmeasured = self.nbytes, 0
        self.nbytes = self.tuner.nbytes + 100 * (len(self.classes) + len(self.names)) + _OVERHEAD_BYTES
        return self.nbytes - before

    def admit(self, rows: Sequence[Row], labels: Sequence[Label | None], limits: RecordSettings) -> None:
        """Count the names in `rows`, and `labels`, as known; or none of them, if that would pass a cap."""
        classes = {label: None for label in labels if label not in self.classes}
        if len(self.classes) - 1 + len(classes) > limits.max_classes and classes:
            hint = ' (for quantities, set model.learner to "secos-regressor")' * (float in map(type, classes))
            limit = limits.max_classes
            raise Rejection(Reason.TOO_MANY_CLASSES, f"a new class, but records.max_classes is {limit}{hint}")
        names: dict[str, None] = {}
        for row in rows:
            if isinstance(row, dict) and not row.keys() <= self.names.keys():
                names.update((name, None) for name in row if name not in self.names)
        if names:
            if len(self.names) + len(names) > limits.max_features:
                limit = limits.max_features
                raise Rejection(Reason.TOO_MANY_FEATURES, f"a new name, but records.max_features is {limit}")
            if max(map(len, names)) > MAX_TEXT:
                raise Rejection(Reason.BAD_FEATURE, f"a feature's name has more than {MAX_TEXT} characters")
            self.names.update(names)
        self.classes.update(classes)

    def encode(self) -> bytes:
        known = {"classes": [*self.classes][1:], "names": [*self.names]}
        return pack({"tuner": self.tuner.to_state(), "saved": time.time(), **known})

    @classmethod
    def decode(cls, data: bytes, settings: TuningSettings) -> "Slot":
        try:
            tree = unpack(data)
            classes = msgspec.convert(tree["classes"], list[Label])
            slot = cls(
                Tuner.from_state(tree["tuner"], settings), classes, msgspec.convert(tree["names"], list[str])
            )
            slot.saved = msgspec.convert(tree["saved"], float)
            return slot
        except (
            msgspec.ValidationError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
        ) as error:
            raise Damaged(f"a saved model is unusable: {error}") from error
