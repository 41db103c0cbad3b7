"""A small sample of each class's past rows, to catch a challenger that has forgotten a class."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from stream_ecos.learners.contract import Learner, Rows
from stream_ecos.learners.labels import from_json, to_json
from stream_ecos.rows import flatten
from stream_ecos.tuning.journal import as_mapping

PER_CLASS = 8
FAINTEST = 0.1
"""The live model knows a class if it gives its old rows this probability, on average."""
UNSAMPLED_ROWS = 32  # a model keeps no sample before this, so that thousands of tiny ones stay small
MOST_BYTES = 8_000_000


def _plain(value: Any) -> Any:
    """A set of words as a list, and a name of any other type as its text."""
    if isinstance(value, bytes):
        return value.decode().split("\0")[:-1]
    return value.item() if isinstance(value, np.generic) else str(value)


_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


class ClassSamples:
    def __init__(self) -> None:
        self.counts: dict[Hashable, int] = {}
        self.nbytes = 0
        self._samples: dict[Hashable, list[bytes]] = {}

    def observe(self, rows: Rows, labels: Sequence[Any], learned_before: int) -> None:
        """Keep a class's first rows, then its 16th, 32nd, 64th... so that the sample spans its whole past."""
        counts = self.counts
        first = max(UNSAMPLED_ROWS - learned_before, 0)
        for i, label in enumerate(labels[first:], first):
            count = counts[label] = counts.get(label, 0) + 1
            if (count <= PER_CLASS or not count & (count - 1)) and self.nbytes < MOST_BYTES:
                try:
                    row = _encode(flatten(as_mapping(rows[i])))
                except (ValueError, OverflowError):  # an odd value in a field that the model ignores
                    continue
                sample = self._samples.setdefault(label, [])
                sample.append(row)
                self.nbytes += len(sample[-1]) - (len(sample.pop(0)) if len(sample) > PER_CLASS else 0)

    def rows_for(self, unusual: int) -> int:
        """How many rows it takes to meet so many that are not of the commonest class."""
        total, commonest = sum(self.counts.values()), max(self.counts.values(), default=0)
        return unusual * total // (total - commonest + 1)

    def keep_only(self, classes: Sequence[Any]) -> None:
        self.counts = {label: self.counts[label] for label in classes if label in self.counts}
        self._samples = {label: sample for label, sample in self._samples.items() if label in self.counts}
        self.nbytes = sum(len(row) for sample in self._samples.values() for row in sample)

    def forgotten(
        self, live: Learner, challenger: Learner, counts_before: dict[Hashable, int], kept: float
    ) -> list[Any]:
        """The classes, all but silent since `counts_before`, that the live model knows and the challenger has lost.

        The challenger must give their old rows the share `kept` of the probability that the live model does.
        """
        lost = []
        for label, sample in self._samples.items():
            if self.counts[label] - counts_before.get(label, 0) < PER_CLASS:
                rows = [msgspec.msgpack.decode(row) for row in sample]
                had, has = (
                    model.answer(rows).probability_of([label] * len(rows)).mean()
                    for model in (live, challenger)
                )
                if had >= FAINTEST and has < kept * had:
                    lost.append(label)
        return lost

    def to_state(self) -> dict[str, Any]:
        samples = [self._samples.get(label, []) for label in self.counts]
        return {
            "labels": [to_json(label) for label in self.counts],
            "counts": list(self.counts.values()),
            "samples": np.frombuffer(msgspec.msgpack.encode(samples), np.uint8),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        restored, labels = cls(), [from_json(label) for label in state["labels"]]
        samples = msgspec.msgpack.decode(state["samples"].tobytes(), type=list[list[bytes]])
        restored.counts = dict(zip(labels, map(int, state["counts"]), strict=True))
        restored._samples = {label: sample for label, sample in zip(labels, samples, strict=True) if sample}
        restored.nbytes = sum(len(row) for sample in samples for row in sample)
        return restored
