"""What GA-RBF and its baselines share as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from stream_ecos.learners.sparse import dense
from stream_ecos.rbf.explain import in_units, texts_among
from stream_ecos.rbf.network import RBFNetwork
from stream_ecos.rbf.space import CATEGORY
from stream_ecos.rbf.tables import is_mixed_frame, raw_values, reading_of
from stream_ecos.rows import Reading

_MATRIX = {"dtype": np.float64, "order": "C", "ensure_all_finite": False, "force_writeable": True}


class CentroidClassifier(ClassifierMixin, BaseEstimator):
    """Takes numbers in any units and, in a frame, categories and times. NaN and infinity are missing values."""

    random_state: Any
    network_: RBFNetwork
    _reading: Reading | None
    """None if the fit saw only numbers: text is then an error."""

    def _fit(self, matrix: np.ndarray, labels: np.ndarray, seed: int) -> RBFNetwork:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Place the centroids and solve the output layer."""
        reading = None
        if is_mixed_frame(X):
            validate_data(self, X, y, skip_check_array=True)
            X = raw_values(X, reading := reading_of(X))
            X, y = check_X_y(X, y, estimator=self, **_MATRIX)
        else:
            X, y = validate_data(self, dense(X), y, **_MATRIX)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.network_ = self._fit(X, labels, seed)
        self.classes_ = classes
        if reading is not None:
            reading.texts = texts_among(self.network_.space.table[:, CATEGORY], reading.texts)
        self._reading = reading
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
        network = self._network
        texts = self._reading.texts if self._reading else {}
        columns = in_units(network, list(range(self.n_features_in_)), texts, slice(None))
        return np.column_stack(list(columns.values()))

    @property
    def centroid_labels_(self) -> np.ndarray:
        """The class that each centroid was clustered from."""
        owners = self._network.owners
        return self.classes_[owners]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the distance."""
        return self._network.space.relevances(self.n_features_in_)

    @property
    def _network(self) -> RBFNetwork:
        check_is_fitted(self, "network_")
        return self.network_

    def _matrix(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        if self._reading is None or not is_mixed_frame(X):
            return validate_data(self, dense(X), reset=False, **_MATRIX)
        validate_data(self, X, reset=False, skip_check_array=True)
        return check_array(raw_values(X, self._reading), estimator=self, **_MATRIX)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
