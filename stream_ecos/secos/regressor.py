"""SECoS as a river regressor."""

from typing import Any, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.classes import Numbering
from stream_ecos.learners.regressor import Regressor
from stream_ecos.secos.estimator import SECoS


class SECoSRegressor(SECoS, Regressor):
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
