"""The base of every family's river classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers
from stream_ecos.learners.contract import Numbers, Rows
from stream_ecos.learners.estimator import Estimator
from stream_ecos.learners.examples import Outputs
from stream_ecos.learners.labels import MAX_CLASSES
from stream_ecos.learners.tasks import CLASSIFY


class Classifier(Estimator, base.Classifier):
    task = CLASSIFY
    _most_classes = MAX_CLASSES

    @property
    def _multiclass(self) -> bool:
        return True

    def _targets(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        return self._labels.numbers(labels, self._most_classes)

    def _answers(self, outputs: Outputs, unanswered: int) -> Answers:
        classes = self._labels.classes
        predictions = [classes[best] if best >= 0 else None for best in map(int, outputs.answers.tolist())]
        return Answers(predictions, outputs.probabilities, classes, extras=outputs.extras)

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row with sample weight `w`. A label of None or NaN teaches nothing."""
        with self._lock:
            try:
                target = self._labels.index.get(y)
            except TypeError:
                target = None
            self._learn_one(x, y, w, target)

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """The likeliest label, or None before anything is learned."""
        with self._lock:
            best = int(self._answer_one(x))
            return self._labels.classes[best] if best >= 0 else None

    def answer_one(self, x: Any) -> tuple[Any, list[Any], list[float]]:
        """The prediction, the classes (do not change them) and their probabilities."""
        probabilities: list[float] = []
        with self._lock:
            best, classes = int(self._answer_one(x, probabilities)), self._labels.classes
        return classes[best] if best >= 0 else None, classes, probabilities[: len(classes)]

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        probabilities: list[float] = []
        with self._lock:
            self._answer_one(x, probabilities)
            return dict(zip(self._labels.classes, probabilities, strict=False))

    def predict_many(self, X: Any) -> Any:
        """A label for each row: a series for a frame, otherwise an array."""
        with self._lock:
            labels, classes = self._labels.decode(self._recall_many(X).answers), self._labels.classes
        if set(map(type, classes)) in ({int}, {float}, {bool}):
            labels = labels.astype(np.array(classes).dtype)
        if not hasattr(X, "columns"):
            return labels
        return dataframe.to_native_series(labels.tolist(), name=None, like=dataframe.into_frame(X))

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`: a frame for a frame, otherwise an array."""
        with self._lock:
            probabilities, classes = self._recall_many(X, PLAIN).probabilities, self._labels.classes
        if not hasattr(X, "columns"):
            return probabilities
        columns = dict(zip(classes, probabilities.T, strict=True))
        return dataframe.to_native_frame(columns, like=dataframe.into_frame(X))

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one compiled call. Returns an object array of labels."""
        with self._lock:
            answers = self._test_then_train(X, y, w)
            return self._labels.decode(answers)

    def serve(
        self,
        rows: Rows,
        labels: Sequence[Any],
        weights: Numbers | None = None,
        options: AnswerOptions = PLAIN,
    ) -> Answers:
        if len(labels) == 1 == len(rows) and type(labels[0]) in (str, int) and weights is None:
            # With a model for each key, most batches are one familiar row.
            with self._lock:
                target, classes = self._labels.index.get(labels[0]), self._labels.classes
                if (
                    target is not None
                    and not options.novelty
                    and (values := self._features.familiar(rows[0]))
                ):
                    probabilities: list[float] = []
                    best = int(self.network.step(values, target, 1.0, probabilities))
                    return Answers([classes[best]], np.array([probabilities[: len(classes)]]), classes)
        return super().serve(rows, labels, weights, options)
