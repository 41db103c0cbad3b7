"""The two classifiers that the paper compares GA-RBF with."""

from typing import Any

import numpy as np

from stream_ecos.rbf.base import CentroidClassifier
from stream_ecos.rbf.fitting import fit_plain, require_integer
from stream_ecos.rbf.network import RBFNetwork


class RBFClassifier(CentroidClassifier):
    """An RBF network with `centroids` K-means centroids a class, from random starts.

    With `learn_distance` it scales the features as GA-RBF does. Without, it takes them as they come.
    """

    def __init__(self, centroids: int = 3, *, learn_distance: bool = True, random_state: Any = None) -> None:
        self.centroids = centroids
        self.learn_distance = learn_distance
        self.random_state = random_state

    def _fit(self, matrix: np.ndarray, labels: np.ndarray, seed: int) -> RBFNetwork:
        require_integer("centroids", self.centroids, 1)
        return fit_plain(matrix, labels, self.centroids, seed, self.learn_distance)


class NAPClassifier(RBFClassifier):
    """The same centroids with no output layer: the one with the highest membership names the class."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's highest membership, normalised."""
        matrix = self._matrix(X)
        network = self.network_
        firsts = np.searchsorted(network.owners, np.arange(len(self.classes_)))
        pull = np.maximum.reduceat(network.hidden(matrix), firsts, axis=1)
        pull[~pull.any(axis=1)] = network.support
        return pull / pull.sum(axis=1, keepdims=True)
