"""The latest labelled rows, which a stream's next network is fitted to."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from stream_ecos.machine import cached_kernel
from stream_ecos.rbf.network import checked

KEPT = 16
"""A class's last rows stay however old they are, so that a silent class survives a refit."""


class Sample(NamedTuple):
    """Rows with their class numbers and weights. A label of -1 is none."""

    matrix: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def take(self, rows: Any) -> "Sample":
        return Sample(self.matrix[rows], self.labels[rows], self.weights[rows])

    def followed_by(self, other: "Sample") -> "Sample":
        return Sample(*map(np.concatenate, zip(self, other, strict=True)))


@cached_kernel
def _overwrite(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    cursor: int,
    held: np.ndarray,
    matrix: np.ndarray,
    new: np.ndarray,
    new_weights: np.ndarray,
) -> int:
    """Put each labelled row of `matrix` in the next slot that is empty, or whose class can spare it."""
    kept = min(KEPT, len(labels) // (2 * len(held)))
    for row in range(len(new)):
        if new[row] < 0:
            continue
        while labels[cursor] >= 0 and labels[cursor] != new[row] and held[labels[cursor]] <= kept:
            cursor = (cursor + 1) % len(labels)
        if labels[cursor] >= 0:
            held[labels[cursor]] -= 1
        held[new[row]] += 1
        labels[cursor], weights[cursor] = new[row], new_weights[row]
        for column in range(rows.shape[1]):
            rows[cursor, column] = matrix[row, column] if column < matrix.shape[1] else np.nan
        cursor = (cursor + 1) % len(labels)
    return cursor


@dataclass(slots=True)
class Window:
    """A ring of rows. A slot whose label is -1 is empty."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    held: np.ndarray
    """Slots that each class has."""
    cursor: int = 0

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(np.zeros((size, 0)), np.full(size, -1, np.int64), np.ones(size), np.zeros(0, np.int64))

    def push(self, sample: Sample, n_classes: int) -> None:
        if sample.matrix.shape[1] > self.rows.shape[1]:
            self.rows = widened(self.rows, sample.matrix.shape[1])
        if n_classes > len(self.held):
            self.held = np.pad(self.held, (0, n_classes - len(self.held)))
        self.cursor = _overwrite(self.rows, self.labels, self.weights, self.cursor, self.held, *sample)

    def contents(self, width: int, scarce_in: np.ndarray | None = None) -> Sample:
        """All the rows, or those of the classes that `scarce_in` counts at most `KEPT` times."""
        filled = self.labels >= 0
        if scarce_in is not None:
            filled &= scarce_in[self.labels] <= KEPT
        return Sample(widened(self.rows[filled], width), self.labels[filled], self.weights[filled])

    def rebuilt(self, size: int, classes: np.ndarray) -> Self:
        """A window of `size` with the latest rows of these classes, which it numbers in that order."""
        order = np.roll(np.arange(len(self.labels)), -self.cursor)
        order = order[np.isin(self.labels[order], classes)]
        window = self.empty(size)
        if len(classes):
            labels = np.searchsorted(classes, self.labels[order])
            window.push(Sample(self.rows[order], labels, self.weights[order]), len(classes))
        return window

    def to_state(self) -> dict[str, Any]:
        rows, labels, weights = self.contents(self.rows.shape[1])
        return {"rows": rows, "labels": labels, "weights": weights, "cursor": self.cursor}

    @classmethod
    def from_state(cls, state: dict[str, Any], size: int, n_columns: int, n_classes: int) -> Self:
        count, width = state["rows"].shape
        cursor = state["cursor"]
        if count > size or width > n_columns or type(cursor) is not int or not 0 <= cursor < size:
            raise ValueError("the window does not match the model")
        if count < size and cursor != count:
            raise ValueError("the window has a gap")
        window = cls.empty(size)
        window.rows, window.cursor = widened(window.rows, width), cursor
        window.rows[:count] = checked(state, "rows", np.float64, (count, width))
        window.labels[:count] = checked(state, "labels", np.int64, (count,), below=n_classes)
        window.weights[:count] = checked(state, "weights", np.float64, (count,), below=2**53)
        window.held = np.bincount(window.labels[:count], minlength=n_classes).astype(np.int64)
        return window


def widened(matrix: np.ndarray, width: int) -> np.ndarray:
    """`matrix` with missing values for the columns that have appeared since."""
    return np.hstack([matrix, np.full((len(matrix), width - matrix.shape[1]), np.nan)])
