"""The base of every family's river regressor."""

from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.learners.answers import Answer, Answers
from stream_ecos.learners.classes import NO_CLASSES, Numbering, Span
from stream_ecos.learners.estimator import Estimator
from stream_ecos.learners.examples import Outputs
from stream_ecos.learners.feeder import Part
from stream_ecos.learners.labels import regression_targets
from stream_ecos.learners.tasks import REGRESS


def _estimates(parts: list[Part]) -> np.ndarray:
    return np.concatenate([outputs.answers for outputs, _ in parts])


class Regressor(Estimator, base.Regressor):
    task = REGRESS
    _usual_targets = -1e300, 1e300
    """Between these, a target needs no further check."""

    def _numbering(self, labels: list[Any]) -> Numbering:
        return Numbering(regression_targets(labels), [Span(len(labels), [], [])], NO_CLASSES)

    def _target(self, label: Any) -> float | None:
        low, high = self._usual_targets
        return label if type(label) in (float, int) and low <= label <= high else None

    def _answer(self, answer: float, classes: list[Any], probabilities: list[float]) -> Answer:
        return answer, classes, [], None

    def _answers(self, outputs: Outputs, classes: list[Any]) -> Answers:
        return Answers(
            outputs.answers.tolist(), np.empty((len(outputs.answers), 0)), [], extras=outputs.extras
        )

    def predict_one(self, x: Any, **kwargs: Any) -> float:
        """The estimate, which is 0.0 before anything is learned."""
        self._lock.acquire()
        try:
            return self._step(self.reading.one(x, False), 0.0, 0.0, None, None)
        finally:
            self._lock.release()

    def predict_many(self, X: Any) -> Any:
        """An estimate for each row: a series for a frame, otherwise an array."""
        estimates = _estimates(self._recall_many(X))
        if not hasattr(X, "columns"):
            return estimates
        return dataframe.to_native_series(estimates, name=None, like=dataframe.into_frame(X))

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one compiled call."""
        return _estimates(self._test_then_train(X, y, w))
