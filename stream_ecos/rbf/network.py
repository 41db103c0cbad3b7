"""The finished RBF network: inputs, centroids and a linear output layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_ecos.rbf import recall
from stream_ecos.rbf.recall import RIDGE, memberships
from stream_ecos.rbf.space import CATEGORY, UNIT, WEIGHT, Space

STATE_VERSION = 1
CHUNK = 1024
"""Rows whose hidden layer is in memory at once."""


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))


@dataclass(slots=True)
class RBFNetwork:
    space: Space
    centroids: np.ndarray
    """Inputs by centroids."""
    owners: np.ndarray
    """The class that each centroid was clustered from."""
    weights: np.ndarray
    """Centroids by classes."""
    inverse: np.ndarray
    """`(H'H + RIDGE) ** -1` of the hidden layer `H` so far: what it takes to go on learning."""
    support: np.ndarray
    """Rows learned of each class."""

    @classmethod
    def empty(cls) -> Self:
        space = Space(np.zeros(0, np.int64), np.zeros((0, WEIGHT + 1)), np.zeros((0, 0)))
        none = np.zeros(0, np.int64)
        return cls(space, np.zeros((0, 0), np.float32), none, np.zeros((0, 0)), np.zeros((0, 0)), none)

    @classmethod
    def solved(
        cls,
        space: Space,
        points: np.ndarray,
        labels: np.ndarray,
        centroids: np.ndarray,
        owners: np.ndarray,
        row_weights: np.ndarray | None = None,
    ) -> Self:
        """Fit the output layer to one-hot targets, by the pseudo-inverse that SVD gives."""
        centroids = np.ascontiguousarray(centroids.T)
        gram, sums = _normal_equations(points, labels, centroids, owners, row_weights)
        inverse = np.linalg.pinv(gram, hermitian=True)
        support = np.bincount(labels).astype(np.int64)
        return cls(space, centroids, owners, inverse @ sums, (inverse + inverse.T) / 2, support)

    def hidden(self, matrix: np.ndarray) -> np.ndarray:
        return memberships(self.space.points(matrix), self.centroids)

    def probabilities(self, matrix: np.ndarray) -> np.ndarray:
        probabilities = np.empty((len(matrix), len(self.support)))
        for rows in _chunks(len(matrix)):
            recall.answer(self.hidden(matrix[rows]), self.weights, self.support, probabilities[rows])
        return probabilities

    def serve(
        self, matrix: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, memory: int
    ) -> np.ndarray:
        """Each row's probabilities, from before the output layer learned it. A label of -1 only predicts."""
        probabilities = np.empty((len(matrix), len(self.support)))
        layer = self.owners, self.weights, self.inverse, self.support
        for rows in _chunks(len(matrix)):
            recall.serve(
                self.hidden(matrix[rows]),
                labels[rows],
                row_weights[rows],
                *layer,
                memory,
                probabilities[rows],
            )
        return probabilities

    def add_centroid(self, row: np.ndarray, label: int) -> None:
        """Put a centroid of class `label`, which may be the next new one, on the single row of a matrix."""
        new_classes = max(label + 1 - len(self.support), 0)
        self.centroids = np.hstack([self.centroids, np.nan_to_num(self.space.points(row)).T])
        self.owners = np.append(self.owners, label)
        self.support = np.pad(self.support, (0, new_classes))
        self.weights = np.pad(self.weights, ((0, 1), (0, new_classes)))
        self.inverse = np.pad(self.inverse, (0, 1))
        self.weights[-1, label], self.inverse[-1, -1] = 1.0, 1 / RIDGE

    def drop_classes(self, numbers: list[int]) -> None:
        """Remove these classes with their centroids, and renumber the later ones downward."""
        kept = np.setdiff1d(np.arange(len(self.support)), numbers)
        stay = np.isin(self.owners, kept)
        self.centroids = np.ascontiguousarray(self.centroids[:, stay])
        self.owners, self.support = np.searchsorted(kept, self.owners[stay]), self.support[kept]
        self.weights, self.inverse = self.weights[np.ix_(stay, kept)], self.inverse[np.ix_(stay, stay)]

    def to_state(self) -> dict[str, Any]:
        layers = ("centroids", "owners", "weights", "inverse", "support")
        return vars(self.space) | {name: getattr(self, name) for name in layers}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> Self:
        inputs, k = len(state["columns"]), len(state["owners"])
        space = Space(
            checked(state, "columns", np.int64, (inputs,), below=n_columns),
            checked(state, "table", np.float64, (inputs, WEIGHT + 1)),
            checked(state, "mixing", np.float64, (inputs, inputs) if len(state["mixing"]) else (0, 0)),
        )
        network = cls(
            space,
            checked(state, "centroids", np.float32, (inputs, k)),
            checked(state, "owners", np.int64, (k,), below=n_classes),
            checked(state, "weights", np.float64, (k, n_classes)),
            checked(state, "inverse", np.float64, (k, k)),
            checked(state, "support", np.int64, (n_classes,), below=2**62 // max(n_classes, 1)),
        )
        numbers = (
            space.table[:, CATEGORY + 1 :],
            space.mixing,
            network.centroids,
            network.weights,
            network.inverse,
        )
        if not all(np.isfinite(array).all() for array in numbers) or (space.table[:, UNIT:] <= 0).any():
            raise ValueError("the network holds numbers that no fit gives")
        if len(np.unique(network.owners)) < n_classes or not network.support.all():
            raise ValueError("a class has no centroid or no rows")
        return network


def require_version(state: dict[str, Any]) -> None:
    if state["version"] != STATE_VERSION:
        raise ValueError(f"its GA-RBF state has version {state['version']!r}: upgrade stream-ecos")


def checked(
    state: dict[str, Any], name: str, dtype: type, shape: tuple[int, ...], below: int | None = None
) -> np.ndarray:
    """A copy of a saved array, if it has this type and shape and, given `below`, indexes no further."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.shape != shape:
        raise ValueError(f"{name} is not an array of {np.dtype(dtype)} with shape {shape}")
    if below is not None and ((array < 0) | (array >= below)).any():
        raise ValueError(f"{name} has values outside 0 to {below - 1}")
    return array.copy()


def held_out_error(
    points: np.ndarray, labels: np.ndarray, held: np.ndarray, centroids: np.ndarray, owners: np.ndarray
) -> float:
    """Squared error on the `held` rows of a network whose output layer is fitted to the others."""
    centroids = np.ascontiguousarray(centroids.T)
    weights = np.linalg.solve(*_normal_equations(points[~held], labels[~held], centroids, owners))
    points, labels = points[held], labels[held]
    return sum(
        np.square(
            memberships(points[rows], centroids) @ weights - _one_hot(labels[rows], weights.shape[1])
        ).sum()
        for rows in _chunks(len(points))
    )


def _normal_equations(
    points: np.ndarray,
    labels: np.ndarray,
    centroids: np.ndarray,
    owners: np.ndarray,
    row_weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`H'H` and `H'Y` for the hidden layer `H` and one-hot targets `Y`, each with the ridge added."""
    n_classes = owners.max() + 1
    gram, sums = RIDGE * np.eye(len(owners)), RIDGE * _one_hot(owners, n_classes)
    for rows in _chunks(len(points)):
        hidden, targets = memberships(points[rows], centroids), _one_hot(labels[rows], n_classes)
        if row_weights is not None:
            roots = np.sqrt(row_weights[rows, None])
            hidden, targets = hidden * roots, targets * roots
        gram += hidden.T @ hidden
        sums += hidden.T @ targets
    return gram, sums


def _one_hot(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(n_classes)) * 1.0
