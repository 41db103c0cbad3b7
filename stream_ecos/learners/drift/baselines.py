"""What each column of cells was like at first, and how far a window of later rows departs from that.

Each column has a few *marks*, which are numbers from 0 to 1 for every row: whether the value is missing; a number's
rank among the baseline's, and that rank's distance from the middle; whether a category is each of the commonest.
A departure is the difference between a mark's two means, in standard errors.
"""

from typing import NamedTuple

import numpy as np

from stream_ecos.rows.cells import CATEGORY_TAG, HUGE, PAYLOAD, present

KNOTS = 12
GAP, RANK, WIDTH, FIRST_CATEGORY = range(4)
OTHER = FIRST_CATEGORY + KNOTS
BUCKETS = 8
"""The other categories are also counted by their hash, so that one which grows common stands out."""
MARKS = OTHER + 1 + BUCKETS
LEAST_VALUES = 20
_LEAST_DEVIATION = 0.15
"""Of a rank. Ties make it smaller, and its mean then far from normally distributed."""
_STEP_RATIO = 8.0
"""By which the usual step from row to row must change. It shows new units in a number whose level wanders."""

_BASELINE = np.dtype(
    [
        ("rows", "f8"),
        ("values", "f8"),
        ("numeric", "?"),
        ("categorical", "?"),
        ("step", "f8"),
        ("knots", "f8", KNOTS),  # quantiles, or the cells of the commonest categories
        ("means", "f8", MARKS),
        ("variances", "f8", MARKS),
    ],
    align=True,
)


class Departures(NamedTuple):
    sizes: np.ndarray
    """Columns by marks, in standard errors."""
    means: np.ndarray


class Baselines:
    def __init__(self) -> None:
        self.table = np.zeros(0, _BASELINE)

    def widen(self, width: int) -> None:
        self.table = np.concatenate([self.table, np.zeros(width - len(self.table), _BASELINE)])

    def take(self, column: int, cells: np.ndarray) -> None:
        """Make these cells the column's baseline."""
        self.table[column] = 0
        baseline, given = self.table[column], present(cells)
        numbers, bits = cells[np.abs(cells) < HUGE], cells.view(np.int64)
        codes, counts = np.unique(bits[bits & ~PAYLOAD == CATEGORY_TAG], return_counts=True)
        baseline["rows"], baseline["values"] = len(cells), given.sum()
        marks = np.zeros((int(given.sum()), MARKS))
        if len(numbers) == len(marks) >= LEAST_VALUES:
            baseline["numeric"] = True
            baseline["knots"] = np.sort(numbers)[(2 * np.arange(KNOTS) + 1) * len(numbers) // (2 * KNOTS)]
            steps = np.diff(numbers)
            baseline["step"] = np.median(np.abs(steps)) if 0.2 < np.mean(steps > 0) < 0.8 else 0.0
            marks[:, RANK] = _ranks(numbers[None], baseline["knots"][None])[0]
            marks[:, WIDTH] = np.abs(marks[:, RANK] - 0.5)
        elif counts.sum() == len(marks) >= LEAST_VALUES:
            baseline["categorical"] = True
            common = np.argsort(-counts, kind="stable")[
                : min(KNOTS, np.count_nonzero(counts >= len(marks) / 20))
            ]
            baseline["knots"].view(np.int64)[: len(common)] = codes[common]
            marks[:, FIRST_CATEGORY:] = _category_marks(cells[None, given], baseline["knots"][None])[0].T
        baseline["variances"] = 1.0
        if len(marks) >= LEAST_VALUES:
            baseline["means"], baseline["variances"] = marks.mean(axis=0), _clustering(marks)
            baseline["variances"][RANK:FIRST_CATEGORY] *= np.maximum(
                marks[:, RANK:FIRST_CATEGORY].var(axis=0), _LEAST_DEVIATION**2
            )
        baseline["means"][GAP], baseline["variances"][GAP] = (
            1 - given.mean(),
            _clustering(1.0 - given[:, None])[0],
        )

    def departures(self, window: np.ndarray) -> Departures:
        """For a window of columns by rows. A column without a baseline has none."""
        table, rows = self.table, window.shape[1]
        given = present(window)
        values = given.sum(axis=1)
        means, sizes = np.zeros((2, len(table), MARKS))
        means[:, GAP] = 1 - values / rows
        if len(own := np.flatnonzero((means[:, GAP] != table["means"][:, GAP]) & (table["rows"] > 0))):
            sizes[own, GAP] = _share_test(means[own, GAP], rows, table["means"][own, GAP], table["rows"][own])
        enough = values >= LEAST_VALUES
        if len(own := np.flatnonzero(table["numeric"] & enough)):
            numbers, there, count = window[own], given[own], values[own]
            ranks = (_ranks(numbers, table["knots"][own]) - 0.5) * there
            means[own, RANK], means[own, WIDTH] = (
                ranks.sum(axis=1) / count + 0.5,
                np.abs(ranks).sum(axis=1) / count,
            )
            shifts = (means - table["means"])[own, RANK:FIRST_CATEGORY]
            sizes[own, RANK:FIRST_CATEGORY] = shifts**2 / (1 / count + 1 / table["values"][own])[:, None]
            steps, usual = np.abs(np.diff(numbers)), table["step"][own, None]
            changed = np.maximum(
                (steps > usual * _STEP_RATIO).sum(axis=1), (steps < usual / _STEP_RATIO).sum(axis=1)
            )
            sizes[own[(changed > 0.75 * rows) & (usual[:, 0] > 0)], WIDTH] = np.inf
        if len(own := np.flatnonzero(table["categorical"] & enough)):
            counts = _category_marks(window[own], table["knots"][own]).sum(axis=2)
            means[own, FIRST_CATEGORY:] = counts / values[own, None]
            now, before = means[own, FIRST_CATEGORY:], table["means"][own, FIRST_CATEGORY:]
            sizes[own, FIRST_CATEGORY:] = _share_test(
                now, values[own, None], before, table["values"][own, None]
            )
        return Departures(np.sqrt(np.maximum(sizes, 0) / np.maximum(table["variances"], 1e-9)), means)


def _ranks(numbers: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Of columns by rows, among columns by knots. A tie counts for half."""
    numbers, knots = numbers[:, None], knots[:, :, None]
    halves = (numbers > knots).view(np.uint8) + (numbers >= knots).view(np.uint8)
    return halves.sum(axis=1, dtype=np.uint8) / (2 * KNOTS)


def _category_marks(cells: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Columns by marks by rows."""
    bits = cells.view(np.int64)[:, None]
    common = bits == knots.view(np.int64)[:, :, None]
    other = (bits & ~PAYLOAD == CATEGORY_TAG) & ~common.any(axis=1, keepdims=True)
    return np.concatenate([common, other, other & (bits % BUCKETS == np.arange(BUCKETS)[:, None])], axis=1)


def _clustering(marks: np.ndarray) -> np.ndarray:
    """How much more each mark's mean varies than it would if rows were independent, where that is plain to see.

    It is large for a counter, a slow wave or a session's id, whose moving on is therefore no drift.
    """
    factors, variances = np.ones(marks.shape[1]), marks.var(axis=0) + 1e-12
    for size in (4, 16, 48):
        if (blocks := len(marks) // size) >= 4:
            ratios = (
                marks[: blocks * size].reshape(blocks, size, -1).mean(axis=1).var(axis=0) * size / variances
            )
            factors = np.maximum(factors, np.where(ratios > 1 + 5 * np.sqrt(2 / blocks), 2 * ratios, 1))
    return factors


def _share_test(
    now: np.ndarray, rows: np.ndarray | int, before: np.ndarray, earlier: np.ndarray
) -> np.ndarray:
    """The G statistic for two shares, which is a squared standard score even where they are small."""

    def entropy(share: np.ndarray) -> np.ndarray:
        return -share * np.log(share + 1e-12) - (1 - share) * np.log(np.abs(1 - share) + 1e-12)

    pooled = (now * rows + before * earlier) / (rows + earlier)
    return 2 * ((rows + earlier) * entropy(pooled) - rows * entropy(now) - earlier * entropy(before))
