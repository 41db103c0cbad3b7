"""The base of every family's river regressor."""

from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.learners.answers import Answers
from stream_ecos.learners.estimator import Estimator
from stream_ecos.learners.examples import Outputs
from stream_ecos.learners.labels import regression_targets
from stream_ecos.learners.tasks import REGRESS


class Regressor(Estimator, base.Regressor):
    task = REGRESS
    _usual_targets = -1e300, 1e300
    """Between these, a target needs no further check."""

    def _targets(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        return regression_targets(labels), []

    def _answers(self, outputs: Outputs, unanswered: int) -> Answers:
        estimates = [None] * unanswered + outputs.answers[unanswered:].tolist()
        for column in (outputs.extras or {}).values():
            column[:unanswered] = np.nan
        return Answers(estimates, np.empty((len(estimates), 0)), [], extras=outputs.extras)

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row with sample weight `w`. A target of None, NaN or infinity teaches nothing."""
        low, high = self._usual_targets
        with self._lock:
            self._learn_one(x, y, w, y if type(y) in (float, int) and low <= y <= high else None)

    def predict_one(self, x: Any, **kwargs: Any) -> float:
        """The estimate, which is 0.0 before anything is learned."""
        with self._lock:
            return self._answer_one(x)

    def answer_one(self, x: Any) -> tuple[Any, list[Any], list[float]]:
        """The estimate, or None before anything is learned; and no classes or probabilities."""
        estimate = self.predict_one(x)
        return estimate if estimate or self.n_learned else None, [], []

    def predict_many(self, X: Any) -> Any:
        """An estimate for each row: a series for a frame, otherwise an array."""
        with self._lock:
            estimates = self._recall_many(X).answers
        if not hasattr(X, "columns"):
            return estimates
        return dataframe.to_native_series(estimates, name=None, like=dataframe.into_frame(X))

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one compiled call."""
        with self._lock:
            return self._test_then_train(X, y, w)
