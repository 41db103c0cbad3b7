"""The paired test between the live model and a rival, on rows that both answered before learning them."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

BLOCK = 100
"""Neighbouring rows are often near copies, so the test counts blocks of rows, not rows."""
BLOCKS_PER_LOOK = 5
EARLY, FINAL = 2.8, 1.7  # standard errors that decide before the last look, and at it
SMALLER = 0.8  # a challenger with at most this share of the nodes is clearly smaller
FEWEST_FOR_MARGIN = 1500
NEGLIGIBLE = 0.002
"""With no margin, a smaller challenger must be no worse, and chance must hide no more error than this."""
LOSS_PER_MARGIN = 5
"""A margin of one point of error allows so many percent more loss, so that it cannot buy a rare class."""
FEWEST_UNUSUAL = 30
"""Rows beside the commonest label's that a verdict needs. Without them, whichever model doubts less looks better."""
MOST_LOSS = 9.2  # the log loss of 1 in 10,000, so that a few surprises decide nothing
_LABELS_COUNTED = 8

Verdict = Literal["better", "smaller", "worse", "no_better"]


class Excess(NamedTuple):
    """How much more the rival loses a row, and the standard error of that."""

    mean: float
    error: float

    def at_most(self, errors: float) -> float:
        return self.mean + errors * self.error


class Paired(msgspec.Struct):
    """One measure of the live model and of its rival, summed by block."""

    live: list[float] = []
    rival: list[float] = []
    squares: float = 0.0
    """The sum of the rows' squared differences."""

    def add(self, live: list[float], rival: list[float], first: int, block: int) -> None:
        for row, (ours, theirs) in enumerate(zip(live, rival, strict=True), first):
            if row % block == 0:
                self.live.append(0.0)
                self.rival.append(0.0)
            self.live[-1] += ours
            self.rival[-1] += theirs
            self.squares += (theirs - ours) ** 2

    def excess(self, rows: int, block: int, unit: float, least_square: float = 0.0) -> Excess:
        """In `unit`s.

        The error comes from the spread of block means, widened if blocks too are correlated or few, and is never
        less than independent rows would give.
        """
        n_blocks = rows // block
        means = (np.array(self.rival) - np.array(self.live))[:n_blocks] / block
        centred = means - means.mean()
        spread = float(centred @ centred)
        correlation = min(max(float(centred[1:] @ centred[:-1]) / (spread or 1), 0.0), 0.8)
        variance = (
            spread / (n_blocks - 1) / n_blocks * (1 + correlation) / (1 - correlation) * (1 + 4 / n_blocks)
        )
        floor = (self.squares + least_square) / rows**2
        return Excess(float(means.mean()) / unit, math.sqrt(max(variance, floor)) / unit)


class Comparison(msgspec.Struct):
    """The task's loss, as a share of the live model's, and its error: a rate with classes, otherwise a share too."""

    most_rows: int
    has_classes: bool
    rows: int = 0
    weight: float = 0.0
    losses: Paired = msgspec.field(default_factory=Paired)
    errors: Paired = msgspec.field(default_factory=Paired)
    label_counts: dict[str, int] = {}
    """Of the first few labels met, among which a label that fills the stream is sure to be."""
    looked_at: int = 0

    @property
    def block(self) -> int:
        return min(BLOCK, max(1, self.most_rows // 10))

    def add(self, losses: np.ndarray, errors: np.ndarray, labels: Sequence[Any], weights: np.ndarray) -> None:
        """`losses` and `errors` each have the live model's row, then the rival's. A NaN leaves its column out."""
        kept = np.flatnonzero(~np.isnan(losses + errors).any(axis=0))[: self.most_rows - self.rows]
        for paired, measure in ((self.losses, losses), (self.errors, errors)):
            paired.add(*(measure[:, kept] * weights[kept]).tolist(), self.rows, self.block)  # type: ignore[call-arg]
        self.rows, self.weight = self.rows + len(kept), sum(weights[kept].tolist(), self.weight)
        counts = self.label_counts
        for label in [str(labels[i]) for i in kept.tolist()] if self.has_classes else ():
            if label in counts or len(counts) < _LABELS_COUNTED:
                counts[label] = counts.get(label, 0) + 1

    def means(self, paired: Paired) -> tuple[float, float]:
        """The live model's and the rival's."""
        return sum(paired.live) / (self.weight or 1), sum(paired.rival) / (self.weight or 1)

    def excess_loss(self) -> Excess:
        return self.losses.excess(self.rows, self.block, sum(self.losses.live) / self.rows or 1.0)

    def excess_error(self) -> Excess:
        if not self.has_classes:
            return self.excess_loss()
        usual_weight = self.weight / self.rows
        return self.errors.excess(self.rows, self.block, usual_weight, usual_weight**2)

    @property
    def _is_telling(self) -> bool:
        unusual = self.rows - max(self.label_counts.values(), default=0)
        return unusual >= min(FEWEST_UNUSUAL, self.most_rows // 20)

    def _look(self) -> float | None:
        """If a look is due, the standard errors that a verdict must overcome."""
        look, last = self.rows // (self.block * BLOCKS_PER_LOOK), self.rows >= self.most_rows
        if not last and (look == self.looked_at or not self._is_telling):
            return None
        self.looked_at = look
        return FINAL if last else EARLY

    def judge_challenger(self, size_ratio: float, margin: float) -> Verdict | None:
        """The verdict on a rival with `size_ratio` times the live model's nodes, or None while it is open."""
        if not (doubt := self._look()):
            return None
        if not self._is_telling:
            return "no_better"
        loss, error, last = self.excess_loss(), self.excess_error(), self.rows >= self.most_rows
        # One measure must be clearly lower, and the other no higher.
        if (loss.at_most(doubt) < 0 and error.mean <= 0) or (error.at_most(doubt) < 0 and loss.mean <= 0):
            return "better"
        smaller = size_ratio <= SMALLER
        allowed = max(margin, NEGLIGIBLE) * smaller
        loss_allowed = allowed * (LOSS_PER_MARGIN if self.has_classes else 1)
        within = error.at_most(doubt) < allowed and loss.at_most(doubt) < loss_allowed
        affordable = margin >= NEGLIGIBLE or max(loss.mean, error.mean) <= 0
        # Models that have not disagreed yet look equal with little doubt, so this needs a longer trial.
        if within and affordable and self.rows >= min(FEWEST_FOR_MARGIN, self.most_rows):
            return "smaller"
        if loss.at_most(-doubt / 2) > loss_allowed or error.at_most(-doubt) > allowed:
            return "worse"
        # Give up once even a lead half the present doubt larger could not decide the last look.
        needed = FINAL * math.sqrt(self.rows / self.most_rows) - doubt / 2
        hopeless = loss.at_most(needed) > loss_allowed and error.at_most(FINAL) > allowed
        return "no_better" if last or hopeless else None

    def judge_probation(self, margin: float) -> Literal["rolled_back", "confirmed"] | None:
        """Here the rival is the former model, which returns if it is better by more than `margin`."""
        if not (doubt := self._look()):
            return None
        if self._is_telling:
            loss, error = self.excess_loss(), self.excess_error()
            loss_margin = margin * (LOSS_PER_MARGIN if self.has_classes else 1)
            if (loss.at_most(doubt) < -loss_margin and error.mean <= 0) or error.at_most(doubt) < -margin:
                return "rolled_back"
        return "confirmed" if self.rows >= self.most_rows else None
