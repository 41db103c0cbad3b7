"""One key's model while it is in memory, and its saved form."""

import time
from collections import Counter

import msgspec

from stream_ecos.learners.contract import Learner
from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.storage.archive import pack, unpack
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Tuner

_OVERHEAD_BYTES = 12_000
"""The Python objects and working arrays around a small model."""


class LiveModel:
    __slots__ = ("_counted", "_counted_version", "nbytes", "saved", "touched", "tuner", "unmeasured")

    def __init__(self, tuner: Tuner) -> None:
        self.tuner = tuner
        self.touched = time.monotonic()
        self.saved = 0.0
        """When it was encoded. After a change of partitions, this tells a key's live model from its old one."""
        self.nbytes = 0
        self.unmeasured = 0
        """Rows since it was last measured."""
        self._counted, self._counted_version = self.model.counters, self.version

    @property
    def model(self) -> Learner:
        return self.tuner.model

    @property
    def version(self) -> int:
        return self.tuner.version

    def measure(self, node_changes: Counter[str]) -> int:
        """Bring `nbytes` up to date and return its growth. Add what has become of nodes to `node_changes`."""
        counters = self.model.counters
        if self.version == self._counted_version and counters != self._counted:
            for change, before in self._counted.items():
                node_changes[change] += max(0, counters[change] - before)
        self._counted, self._counted_version = counters, self.version
        before, self.nbytes, self.unmeasured = self.nbytes, self.tuner.nbytes + _OVERHEAD_BYTES, 0
        return self.nbytes - before

    def encode(self) -> bytes:
        return pack({"tuner": self.tuner.to_state(), "saved": time.time()})

    @classmethod
    def decode(cls, data: bytes, settings: TuningSettings) -> "LiveModel":
        try:
            tree = unpack(data)
            live = cls(Tuner.from_state(tree["tuner"], settings))
            live.saved = msgspec.convert(tree["saved"], float)
            return live
        except (
            msgspec.ValidationError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
        ) as error:
            raise Damaged(f"a saved model is unusable: {error}") from error
