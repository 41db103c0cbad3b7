"""From raw values, as the reading gives them, to the points that the network measures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Self

import numpy as np

from stream_ecos.learners.simd import bits_of
from stream_ecos.machine import cached_kernel
from stream_ecos.rbf.relevance import decorrelation, learn_weights
from stream_ecos.rows.cells import CATEGORY_TAG, HUGE, PAYLOAD, TIME_TAG, TIME_ZERO, present

MOST_CATEGORIES = 32
"""A column's commonest categories each get an input; the rest look alike."""
MOST_MIXED = 256
"""Mixing costs the square of the inputs for every row, so wider tables go without."""

CATEGORY, LOW, HIGH, ORIGIN, UNIT, WEIGHT = range(6)


@cached_kernel
def with_times_as_numbers(cells: np.ndarray) -> np.ndarray:
    """A copy in which each time is its seconds since 1970."""
    matrix = cells.copy()
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            bits = bits_of(matrix[row, column])
            if bits & ~PAYLOAD == TIME_TAG:
                matrix[row, column] = ((bits & PAYLOAD) - TIME_ZERO) / 1000
    return matrix


@cached_kernel
def project(matrix: np.ndarray, columns: np.ndarray, table: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """`((clip(value, low, high) - origin) / unit) @ mixing * weight`, where a category's value is 1 or 0.

    A missing value stays missing, and adds nothing to the other inputs.
    """
    points = np.empty((len(matrix), len(columns)), np.float32)
    plain, mixed = np.empty(len(columns)), np.empty(len(columns))
    for row in range(len(matrix)):
        for i in range(len(columns)):
            value, category = matrix[row, columns[i]], table[i, CATEGORY]
            if not (abs(value) < HUGE or bits_of(value) & ~PAYLOAD == CATEGORY_TAG):
                value = np.nan
            elif category != 0:
                value = 1.0 if bits_of(value) == bits_of(category) else 0.0
            if value == value:
                value = (min(max(value, table[i, LOW]), table[i, HIGH]) - table[i, ORIGIN]) / table[i, UNIT]
            plain[i], mixed[i] = value, 0.0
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
    """The network's inputs. Each reads one column: as a number, or as a match with one category."""

    columns: np.ndarray
    table: np.ndarray
    """A row for each input: `CATEGORY` (0 for a number), `LOW`, `HIGH`, `ORIGIN`, `UNIT` and `WEIGHT`."""
    mixing: np.ndarray
    """Takes out some of the correlation between inputs. It may be empty."""

    @classmethod
    def standard(cls, matrix: np.ndarray) -> Self:
        """Inputs for the columns that vary, clipped and standardised."""
        columns, table = [], []
        for column, values in enumerate(matrix.T):
            for category, numbers in _readings(values[present(values)]):
                if len(numbers) and numbers.min() < numbers.max():
                    columns.append(column)
                    table.append((category, *_standardiser(numbers), 1.0))
        return cls(np.array(columns, np.int64), np.array(table).reshape(-1, WEIGHT + 1), np.zeros((0, 0)))

    def learned(self, matrix: np.ndarray, labels: np.ndarray, random: Random) -> Self:
        """These standard inputs, decorrelated and weighted to tell the classes apart."""
        space = self
        if len(self.columns) <= MOST_MIXED:
            space = replace(self, mixing=decorrelation(self.points(matrix), labels))
        return space._weighted(learn_weights(space.points(matrix), labels, random))

    def raw(self) -> Self:
        """These standard inputs, back in the proportions of the user's units."""
        return self._weighted(self.table[:, UNIT] / self.table[:, UNIT].max(initial=0))

    def _weighted(self, weights: np.ndarray) -> Self:
        return replace(self, table=np.hstack([self.table[:, :WEIGHT], weights[:, None]]))

    def only(self, inputs: np.ndarray) -> Self:
        """The inputs where a mask is true."""
        mixing = self.mixing[np.ix_(inputs, inputs)] if len(self.mixing) else self.mixing
        return replace(self, columns=self.columns[inputs], table=self.table[inputs], mixing=mixing)

    def points(self, matrix: np.ndarray) -> np.ndarray:
        return project(matrix, self.columns, self.table, self.mixing)

    def rows(self, points: np.ndarray, width: int) -> np.ndarray:
        """Points as raw values: the likeliest category for a column of them, NaN for one that is unused."""
        values = points / self.table[:, WEIGHT]
        if len(self.mixing):
            values = values @ np.linalg.inv(self.mixing)
        values = values * self.table[:, UNIT] + self.table[:, ORIGIN]
        rows = np.full((len(points), width), np.nan)
        for column in np.unique(self.columns):
            own, categories = values[:, self.columns == column], self.table[self.columns == column, CATEGORY]
            rows[:, column] = own[:, 0] if categories[0] == 0 else categories[own.argmax(axis=1)]
        return rows

    def shares(self, amounts: np.ndarray, width: int) -> np.ndarray:
        """Amounts that are given input by input, summed by column and scaled to an absolute total of 1."""
        totals = np.bincount(self.columns, amounts, width)
        return totals / (np.abs(totals).sum() or 1.0)

    def relevances(self, width: int) -> np.ndarray:
        return self.shares(self.table[:, WEIGHT] ** 2, width)


def _readings(values: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """A column's numbers, then a 0 or 1 reading for each category that it holds more than once."""
    is_category, bits = np.isnan(values), values.view(np.int64)
    yield 0.0, values[~is_category]
    if is_category.any():
        categories, counts = np.unique(bits[is_category], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        for category in categories[common[counts[common] > 1]]:
            yield category.view(np.float64), (bits == category) * 1.0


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
