"""SECoS as scikit-learn estimators. They take arrays, sparse matrices, and frames of mixed columns as they are.

Only `partial_fit` takes sample weights. For `fit`, scikit-learn promises that a weight equals repeating a row,
in any order, and that cannot hold for a model that learns in one pass.
"""

import inspect
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.sparse import dense
from stream_ecos.secos import classifier, regressor
from stream_ecos.secos.estimator import SECoS

__all__ = ["SECoSClassifier", "SECoSRegressor"]

_SIGNATURE = inspect.signature(SECoS.__init__)


class _SECoS(BaseEstimator):
    """The parameters are those of the river estimator, which is `model_` once fitted."""

    _river_class: ClassVar[type[SECoS]]
    model_: Any

    def __init__(self, *args: Any, **parameters: Any) -> None:
        bound = _SIGNATURE.bind(self, *args, **parameters)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            setattr(self, name, value)

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]

    def _rows(self, X: Any, reset: bool) -> Any:
        """A frame stays as it is, since the model reads its values. Its columns then match by position."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame) and all(frame.shape):
            validate_data(self, X, reset=reset, skip_check_array=True)
            names = self._names()
            return (
                X
                if frame.columns == names
                else frame.rename(dict(zip(frame.columns, map(str, names), strict=True))).to_native()
            )
        mixed = not reset and {"category", "time", "text"} & set(self.model_.feature_kinds.values())
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=None if mixed else "numeric",
            ensure_all_finite=False,
        )
        X = dense(X)
        if hasattr(self, "feature_names_in_"):
            return [dict(zip(self._names(), row, strict=True)) for row in X.tolist()]
        return X

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _learn(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> np.ndarray:
        """Returns the checked `y`."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        rows, y = self._rows(X, reset), self._checked_targets(column_or_1d(y, warn=True))
        check_consistent_length(rows, y)
        weights = _check_sample_weight(sample_weight, np.empty((len(y), 0)), ensure_non_negative=True)
        model = self._river_class(**self.get_params()) if reset else self.model_
        model.configure(**self.get_params())
        model.learn(rows, y.tolist(), weights)
        self.model_ = model
        return y

    def _checked_targets(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _answers(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self, "model_")
        return self.model_.answer(self._rows(X, reset=False), AnswerOptions(**options))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class SECoSClassifier(ClassifierMixin, _SECoS):
    """`stream_ecos.SECoSClassifier`, with the same parameters, for scikit-learn. It learns the rows once, in order.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> bool(cross_val_score(SECoSClassifier(), *load_wine(return_X_y=True)).mean() > 0.9)
    True
    """

    _river_class = classifier.SECoSClassifier

    def _checked_targets(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        return y

    def fit(self, X: Any, y: Any) -> Self:
        """Learn these rows, starting afresh."""
        self.classes_ = np.unique(self._learn(X, y, None, reset=True))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. A new class may come at any time, so `classes` only adds to `classes_`."""
        fitted = hasattr(self, "model_")
        known = [self.classes_] if fitted else []
        y = self._learn(X, y, sample_weight, reset=not fitted)
        self.classes_ = unique_labels(y, *known, *([] if classes is None else [classes]))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        answers = self._answers(X)
        probabilities = np.zeros((len(answers.predictions), len(self.classes_)))
        columns = {label: column for column, label in enumerate(self.classes_.tolist())}
        probabilities[:, [columns[label] for label in answers.classes]] = answers.probabilities
        probabilities[~probabilities.any(axis=1)] = 1.0
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class SECoSRegressor(RegressorMixin, _SECoS):
    """`stream_ecos.SECoSRegressor`, with the same parameters, for scikit-learn. It learns the rows once, in order."""

    _river_class = regressor.SECoSRegressor

    def _checked_targets(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def fit(self, X: Any, y: Any) -> Self:
        """Learn these rows, starting afresh."""
        self._learn(X, y, None, reset=True)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows."""
        self._learn(X, y, sample_weight, reset=not hasattr(self, "model_"))
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.array([estimate or 0.0 for estimate in self._answers(X).predictions])
