"""What GA-RBF and its baselines share as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_ecos.evolution.rbf.network import Network

_MATRIX = {"dtype": np.float64, "order": "C", "ensure_all_finite": False, "force_writeable": True}


class CentroidClassifier(ClassifierMixin, BaseEstimator):
    """Takes numbers in any units. NaN and infinity are missing values."""

    random_state: Any
    network_: Network

    def _fit(self, matrix: np.ndarray, labels: np.ndarray, seed: int) -> Network:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Place the centroids and solve the output layer."""
        X, y = validate_data(self, X, y, **_MATRIX)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.network_ = self._fit(X, labels, seed)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The network's outputs, clipped at 0 and normalised. The columns follow `classes_`."""
        matrix = self._matrix(X)
        return self.network_.probabilities(matrix)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def centroids_(self) -> np.ndarray:
        """A row for each centroid, in the units of `X`. A column that never varied is NaN."""
        return self.network_.space.rows(self.network_.centroids.T, self.n_features_in_)

    @property
    def centroid_labels_(self) -> np.ndarray:
        """The class that each centroid was clustered from."""
        return self.classes_[self.network_.owners]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the distance."""
        return self.network_.space.relevances(self.n_features_in_)

    def _matrix(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        return validate_data(self, X, reset=False, **_MATRIX)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
