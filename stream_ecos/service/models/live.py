"""One key's model while it is in memory, and its saved form."""

import time
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec

from stream_ecos.learners.answers import AnswerOptions, Answers
from stream_ecos.learners.contract import Learner, Numbers, Rows
from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.storage.archive import pack, unpack
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning import serving
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tickets import Served, Ticket
from stream_ecos.tuning.tuner import Tuner

_OVERHEAD_BYTES = 2500
"""The Python objects around a model, and its lines in the tables of keys."""
_TUNER_BYTES = 6000


class LiveModel:
    """A key has a tuner only once it has learned enough to be worth tuning."""

    __slots__ = (
        "_counted_version",
        "_model",
        "counted",
        "earned",
        "nbytes",
        "saved",
        "touched",
        "tuner",
        "unmeasured",
    )

    def __init__(self, model: Learner | Tuner, counted: tuple[int, ...] = ()) -> None:
        self.tuner = model if isinstance(model, Tuner) else None
        self._model = None if isinstance(model, Tuner) else model
        self.touched = time.monotonic()
        self.saved = 0.0
        """When it was encoded. After a change of partitions, this tells a key's live model from its old one."""
        self.earned = False
        """Whether it had learned enough for a tuner when it was last measured."""
        self.nbytes = 0
        self.unmeasured = 0
        """Rows since it was last measured."""
        self.counted, self._counted_version = counted or tuple(self._counters().values()), self.version
        """The model's counters when they were last counted."""

    @property
    def model(self) -> Learner:
        model = self._model  # first, since another thread may be giving it a tuner
        return model if self.tuner is None else self.tuner.model  # type: ignore[return-value]

    @property
    def steered(self) -> Learner | Tuner:
        """What to ask for a change by hand. A tuner must end its trial, whose other model would undo the change."""
        return self.tuner or self.model

    @property
    def version(self) -> int:
        return self.tuner.version if self.tuner else 0

    @property
    def decisions(self) -> list[dict[str, Any]]:
        return list(self.tuner.decisions) if self.tuner else []

    @property
    def importances(self) -> dict[str, float]:
        return self.tuner.importances if self.tuner else {}

    def give_tuner(self, settings: TuningSettings) -> None:
        self.tuner, self._model = Tuner(self.model, settings), None

    def serve(
        self,
        rows: Rows,
        labels: Sequence[Any],
        groups: Sequence[Hashable] | None,
        weights: Numbers | None,
        options: AnswerOptions,
    ) -> Served:
        if self.tuner:
            return self.tuner.serve(rows, labels, groups, weights, options)
        return serving.serve(self.model, rows, labels, weights, options)

    def learn_late(
        self,
        rows: Rows,
        labels: Sequence[Any],
        tickets: Sequence[Ticket],
        groups: Sequence[Hashable] | None,
        weights: Numbers | None,
    ) -> Answers:
        if self.tuner:
            return self.tuner.learn_late(rows, labels, tickets, groups, weights)
        return serving.learn_late(self.model, rows, labels, tickets, weights)

    def measure(self) -> int:
        """Bring `nbytes` up to date, and return its growth."""
        nbytes = _OVERHEAD_BYTES + (self.tuner.nbytes + _TUNER_BYTES if self.tuner else self.model.nbytes)
        growth, self.nbytes, self.unmeasured = nbytes - self.nbytes, nbytes, 0
        return growth

    def count(self, totals: Counter[str]) -> None:
        """Add the growth of the model's counters since the last call."""
        counters, version = self._counters(), self.version
        if version == self._counted_version:
            for (name, count), before in zip(counters.items(), self.counted, strict=True):
                if count > before:
                    totals[name] += count - before
        self.counted, self._counted_version = tuple(counters.values()), version

    def _counters(self) -> dict[str, int]:
        return self.model.counters | self.model.reading.counts | {"unit_changes": self.model.unit_changes}

    def encode(self) -> bytes:
        tree = {"tuner": self.tuner.to_state()} if self.tuner else {"model": model_to_tree(self.model)}
        return pack({**tree, "saved": time.time()})

    @classmethod
    def decode(cls, data: bytes, settings: TuningSettings) -> "LiveModel":
        try:
            tree = unpack(data)
            live = cls(
                Tuner.from_state(tree["tuner"], settings)
                if "tuner" in tree
                else model_from_tree(tree["model"])
            )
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
