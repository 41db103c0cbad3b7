"""From the user's columns to the points that the network measures."""

from dataclasses import dataclass, replace
from random import Random
from typing import Self

import numpy as np
from numba import njit

from stream_ecos.evolution.rbf.relevance import decorrelation, learn_weights

MOST_CATEGORIES = 32
"""A column's commonest categories each get an input; the rest look alike."""
MOST_MIXED = 256
"""Mixing costs the square of the inputs for every row, so wider tables go without."""
HUGE = 1e300
"""Past this a value is missing, like infinity, so that no difference overflows."""

CATEGORY, LOW, HIGH, ORIGIN, UNIT, WEIGHT = range(6)


@njit(cache=True, nogil=True)
def project(matrix: np.ndarray, columns: np.ndarray, table: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """`((clip(value, low, high) - origin) / unit) @ mixing * weight`, where a category's value is 1 or 0.

    A missing value stays missing, and adds nothing to the other inputs.
    """
    points = np.empty((len(matrix), len(columns)), np.float32)
    plain, mixed = np.empty(len(columns)), np.empty(len(columns))
    for row in range(len(matrix)):
        for i in range(len(columns)):
            value = matrix[row, columns[i]]
            plain[i], mixed[i] = np.nan, 0.0
            if abs(value) < HUGE:
                if table[i, CATEGORY] == table[i, CATEGORY]:
                    value = 1.0 if value == table[i, CATEGORY] else 0.0
                plain[i] = (min(max(value, table[i, LOW]), table[i, HIGH]) - table[i, ORIGIN]) / table[
                    i, UNIT
                ]
        for i in range(len(mixing)):
            value = plain[i]
            if value == value:
                for j in range(len(mixing)):
                    mixed[j] += value * mixing[i, j]
        for i in range(len(columns)):
            value = mixed[i] if i < len(mixing) and plain[i] == plain[i] else plain[i]
            points[row, i] = value * table[i, WEIGHT]
    return points


@dataclass(frozen=True)
class Space:
    """The network's inputs. Each reads one column: as a number, or as a match with one category's code."""

    columns: np.ndarray
    table: np.ndarray
    """A row for each input: `CATEGORY` (NaN for a number), `LOW`, `HIGH`, `ORIGIN`, `UNIT` and `WEIGHT`."""
    mixing: np.ndarray
    """Takes out some of the correlation between inputs. Empty if there are more than `MOST_MIXED`."""

    @classmethod
    def fitted(cls, matrix: np.ndarray, labels: np.ndarray, categorical: np.ndarray, random: Random) -> Self:
        """Inputs for the columns that vary: clipped, standardised, decorrelated and weighted."""
        columns, table = [], []
        for column, values in enumerate(matrix.T):
            values = values[np.abs(values) < HUGE]
            inputs = [(np.nan, values)]
            if categorical[column]:
                codes, counts = np.unique(values, return_counts=True)
                common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
                inputs = [(code, (values == code) * 1.0) for code in codes[common[counts[common] > 1]]]
            for category, numbers in inputs:
                if len(numbers) and numbers.min() < numbers.max():
                    columns.append(column)
                    table.append((category, *_standardiser(numbers), 1.0))
        space = cls(np.array(columns, np.int64), np.array(table).reshape(-1, WEIGHT + 1), np.zeros((0, 0)))
        if len(columns) <= MOST_MIXED:
            space = replace(space, mixing=decorrelation(space.points(matrix), labels))
        space.table[:, WEIGHT] = learn_weights(space.points(matrix), labels, random)
        return space

    def points(self, matrix: np.ndarray) -> np.ndarray:
        return project(matrix, self.columns, self.table, self.mixing)

    def rows(self, points: np.ndarray, width: int) -> np.ndarray:
        """Points in the user's units: the commonest code for a category, NaN for a column that is unused."""
        values = points / self.table[:, WEIGHT]
        if len(self.mixing):
            values = values @ np.linalg.inv(self.mixing)
        values = values * self.table[:, UNIT] + self.table[:, ORIGIN]
        rows = np.full((len(points), width), np.nan)
        for column in np.unique(self.columns):
            own, codes = values[:, self.columns == column], self.table[self.columns == column, CATEGORY]
            rows[:, column] = own[:, 0] if np.isnan(codes[0]) else codes[own.argmax(axis=1)]
        return rows

    def by_column(self, amounts: np.ndarray, width: int) -> np.ndarray:
        """Each column's share of a total that is given input by input."""
        return np.bincount(self.columns, amounts, width) / (amounts.sum() or 1.0)

    def relevances(self, width: int) -> np.ndarray:
        return self.by_column(self.table[:, WEIGHT] ** 2, width)


def _standardiser(values: np.ndarray) -> tuple[float, float, float, float]:
    """Low, high, mean and standard deviation. Values are clipped one range beyond the bulk of them."""
    ordered = np.sort(values)
    tail = 1 + len(values) // 100
    low, high = ordered[tail], ordered[-1 - tail]
    if low >= high:
        low, high = ordered[0], ordered[-1]
    span = high - low
    scaled = (np.clip(values, low - span, high + span) - low) / span
    return low - span, high + span, low + span * scaled.mean(), span * scaled.std() or span
