"""The base of every family's river classifier."""

from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import PLAIN, Answer, Answers
from stream_ecos.learners.classes import MAX_CLASSES, Numbering, decoded
from stream_ecos.learners.estimator import Estimator
from stream_ecos.learners.examples import Outputs
from stream_ecos.learners.feeder import Part
from stream_ecos.learners.tasks import CLASSIFY


def _labels(parts: list[Part]) -> np.ndarray:
    return np.concatenate([decoded(classes, outputs.answers) for outputs, classes in parts])


_PLAIN_LABELS = frozenset([str, int, bool])


class Classifier(Estimator, base.Classifier):
    task = CLASSIFY
    _most_classes = MAX_CLASSES

    @property
    def _multiclass(self) -> bool:
        return True

    def _numbering(self, labels: list[Any]) -> Numbering:
        return self._classes.numbering(labels, self.n_learned, self._most_classes)

    def _target(self, label: Any) -> float | None:
        classes = self._classes
        if classes.burst_ends and classes.burst_ends == self.n_learned + 1:
            return None
        try:
            return classes.settled.get(label)
        except TypeError:
            return None

    def _learn_unsettled(
        self, x: Any, label: Any, w: float, into: list[float] | None, delay: int | None
    ) -> float | None:
        before = self._classes
        after = (
            before.meeting(label, self.n_learned, self._most_classes)
            if type(label) in _PLAIN_LABELS
            else None
        )
        if after is None:
            return None
        self._classes, self._width = after, 0
        try:
            answer = self._learn_one(x, float(after.labels.index(label)), w, into, delay)
        except InputError:
            self._classes = before
            raise
        if into is not None:
            into[len(before.labels) :] = [0.0] * len(after.labels)
        return answer

    def _answer(self, answer: float, classes: list[Any], probabilities: list[float]) -> Answer:
        return classes[int(answer)] if answer >= 0 else None, classes, probabilities[: len(classes)], None

    def _answers(self, outputs: Outputs, classes: list[Any]) -> Answers:
        predictions = [classes[best] if best >= 0 else None for best in map(int, outputs.answers.tolist())]
        return Answers(predictions, outputs.probabilities, classes, extras=outputs.extras)

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """The likeliest label, or None before anything is learned."""
        self._lock.acquire()
        try:
            best = self._step(self.reading.one(x, False), 0.0, 0.0, None, None)
            return self._classes.labels[int(best)] if best >= 0 else None
        finally:
            self._lock.release()

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        probabilities: list[float] = []
        with self._lock:
            self._answer_one(x, probabilities)
            return dict(zip(self._classes.labels, probabilities, strict=False))

    def predict_many(self, X: Any) -> Any:
        """A label for each row: a series for a frame, otherwise an array."""
        parts = self._recall_many(X)
        labels, classes = _labels(parts), parts[0][1]
        if set(map(type, classes)) in ({int}, {float}, {bool}):
            labels = labels.astype(np.array(classes).dtype)
        if not hasattr(X, "columns"):
            return labels
        return dataframe.to_native_series(labels.tolist(), name=None, like=dataframe.into_frame(X))

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`: a frame for a frame, otherwise an array."""
        parts = self._recall_many(X, PLAIN)
        probabilities, classes = np.concatenate([outputs.probabilities for outputs, _ in parts]), parts[0][1]
        if not hasattr(X, "columns"):
            return probabilities
        columns = dict(zip(classes, probabilities.T, strict=True))
        return dataframe.to_native_frame(columns, like=dataframe.into_frame(X))

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one compiled call. Returns an object array of labels."""
        return _labels(self._test_then_train(X, y, w))
