"""SECoS as a river regressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.errors import InputError
from stream_ecos.learners.contract import Answers, Rows
from stream_ecos.learners.labels import regression_targets
from stream_ecos.secos.estimator import SECoS


class SECoSRegressor(SECoS, base.Regressor):
    """The network of `SECoSClassifier` with one real output, which takes the same features and parameters.

    Here `error_threshold` and `aggregation_difference` count in spreads (mean absolute deviations) of the target,
    and the linear model carries the nodes' answer from where they are to the row. Under the paper's rules
    targets lie in [0, 1]: `SECoSRegressor.paper()` on 0 and 1 is the paper's network for one phoneme.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.TrumpApproval(), SECoSRegressor(), metrics.MAE()).get() < 0.3
    True
    """

    _n_targets = 1

    def _targets(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        targets = regression_targets(labels)
        if self.rules == "paper" and np.any((targets < 0) | (targets > 1)):
            raise InputError(
                "the paper's rules need targets from 0 to 1: scale them, or use SECoSRegressor()"
            )
        return targets, []

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row with sample weight `w`. A target of None, NaN or infinity teaches nothing."""
        plain = type(y) in (float, int) and (0 <= y <= 1 or (abs(y) < 1e300 and self.rules == "adaptive"))
        self._learn_one(x, y, w, y if plain else None)

    def predict_one(self, x: Any, **kwargs: Any) -> float:
        """The estimate, which is 0.0 before anything is learned."""
        return self._answer_one(x)

    def predict_many(self, X: Any) -> Any:
        """An estimate for each row: a series for a frame, otherwise an array."""
        estimates = self._recall_many(X).answers[:, 0]
        return (
            dataframe.to_native_series(estimates, name=None, like=dataframe.into_frame(X))
            if hasattr(X, "columns")
            else estimates
        )

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one compiled call."""
        return self._test_then_train(X, y, w)

    def serve(self, rows: Rows, labels: Sequence[Any]) -> Answers:
        estimates = self._run(rows, labels).answers[:, 0]
        return Answers(estimates.tolist(), np.empty((len(estimates), 0)), [])
