"""SECoS as a river regressor."""

import math
import numbers
from typing import Any, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.classes import Numbering
from stream_ecos.learners.regressor import Regressor
from stream_ecos.secos.estimator import SECoS


class SECoSRegressor(SECoS, Regressor):
    """The network of `SECoSClassifier` with one real output, which takes the same features and parameters.

    Here `error_threshold` and `aggregation_difference` count in spreads (mean absolute deviations) of the target,
    and learned slopes carry the nodes' answer from where they are to the row. Under the paper's rules
    targets lie in [0, 1]: `SECoSRegressor.paper()` on 0 and 1 is the paper's network for one phoneme.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.TrumpApproval(), SECoSRegressor(), metrics.MAE()).get() < 0.3
    True
    """

    _regression = True

    def _assemble(self, *parts: Any) -> Self:
        super()._assemble(*parts)
        if self._only_numbers:
            self._usual_targets = 0.0, 1.0
        return self

    def _numbering(self, labels: list[Any]) -> Numbering:
        numbering = super()._numbering(labels)
        if self._only_numbers and np.any((numbering.targets < 0) | (numbering.targets > 1)):
            raise InputError(
                "the paper's rules need targets from 0 to 1: scale them, or use SECoSRegressor()"
            )
        return numbering

    def predict_interval_one(self, x: Any, coverage: float = 0.9) -> tuple[float, float]:
        """Bounds between which that share of targets fall. They are infinite until enough errors have been seen."""
        with self._lock:
            row = self.reading.one(x, False)
            estimate, margin = self.network.interval(row.cells, row.terms, _checked(coverage))
        return (estimate - margin, estimate + margin) if margin == margin else (-math.inf, math.inf)

    def predict_interval_many(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """`predict_interval_one` for each row: the lower bounds, and the upper ones."""
        extras = [
            outputs.extras or {}
            for outputs, _ in self._recall_many(X, AnswerOptions(coverage=_checked(coverage)))
        ]
        low, high = (np.concatenate([part[name] for part in extras]) for name in ("low", "high"))
        return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


def _checked(coverage: float) -> float:
    if not (isinstance(coverage, numbers.Real) and 0 < coverage < 1):
        raise InputError(f"coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}")
    return float(coverage)
