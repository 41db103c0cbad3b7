"""The paired test between the live model and a rival, on rows that both answered before learning them."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

BLOCK = 100
"""Neighbouring rows are often near copies, so the test counts blocks of rows, not rows."""
BLOCKS_PER_LOOK = 5
EARLY, FINAL = 2.8, 1.7  # standard errors that decide before the last look, and at it
SMALLER = 0.8  # a challenger with at most this share of the nodes is clearly smaller
FEWEST_FOR_MARGIN = 1500

Verdict = Literal["better", "smaller", "worse", "no_better"]


class Comparison(msgspec.Struct):
    """The running losses of the live model and its rival. With `relative`, as shares of the live model's."""

    most_rows: int
    relative: bool
    rows: int = 0
    live: list[float] = []
    """Sums of losses, by block."""
    rival: list[float] = []
    squares: float = 0.0
    """The sum of the rows' squared differences."""
    looked_at: int = 0

    @property
    def block(self) -> int:
        return min(BLOCK, max(1, self.most_rows // 10))

    def add(self, live: Sequence[float], rival: Sequence[float]) -> None:
        block = self.block
        for ours, theirs in zip(live[: self.most_rows - self.rows], rival, strict=False):
            if self.rows % block == 0:
                self.live.append(0.0)
                self.rival.append(0.0)
            self.live[-1] += ours
            self.rival[-1] += theirs
            self.squares += (theirs - ours) ** 2
            self.rows += 1

    def mean_losses(self) -> tuple[float, float]:
        return sum(self.live) / max(self.rows, 1), sum(self.rival) / max(self.rows, 1)

    def estimate(self) -> tuple[float, float]:
        """How much more the rival loses a row, and the standard error of that.

        The error comes from the spread of block means, widened if blocks too are correlated or few, and is never
        less than independent rows would give.
        """
        n_blocks = self.rows // self.block
        means = (np.array(self.rival) - np.array(self.live))[:n_blocks] / self.block
        centred = means - means.mean()
        spread = float(centred @ centred)
        correlation = min(max(float(centred[1:] @ centred[:-1]) / (spread or 1), 0.0), 0.8)
        variance = (
            spread / (n_blocks - 1) / n_blocks * (1 + correlation) / (1 - correlation) * (1 + 4 / n_blocks)
        )
        floor = (self.squares + (0 if self.relative else 1)) / self.rows**2
        unit = (self.mean_losses()[0] or 1.0) if self.relative else 1.0
        return float(means.mean()) / unit, math.sqrt(max(variance, floor)) / unit

    def _look(self) -> tuple[float, float, bool] | None:
        """If a look is due: the estimate, the doubt that a verdict must overcome, and whether it is the last."""
        look, last = self.rows // (self.block * BLOCKS_PER_LOOK), self.rows >= self.most_rows
        if look == self.looked_at and not last:
            return None
        self.looked_at = look
        excess, error = self.estimate()
        return excess, error * (FINAL if last else EARLY), last

    def judge_challenger(self, size_ratio: float, margin: float) -> Verdict | None:
        """The verdict on a rival with `size_ratio` times the live model's nodes, or None while it is open."""
        if not (look := self._look()):
            return None
        excess, doubt, last = look
        allowed = margin if size_ratio <= SMALLER else 0.0
        if excess + doubt < 0:
            return "better"
        # Models that have not disagreed yet look equal with little doubt, so a margin needs a longer trial.
        if excess + doubt < allowed and self.rows >= min(FEWEST_FOR_MARGIN, self.most_rows):
            return "smaller"
        if excess - doubt / 2 > allowed:
            return "worse"
        # Give up once even a lead half the present doubt larger could not decide the last look.
        final_doubt = doubt * FINAL / EARLY * math.sqrt(self.rows / self.most_rows)
        return "no_better" if last or excess - doubt / 2 + final_doubt > allowed else None

    def judge_probation(self, allowed: float) -> Literal["rolled_back", "confirmed"] | None:
        """Here the rival is the former model, which returns if it is better by more than `allowed`."""
        if not (look := self._look()):
            return None
        excess, doubt, last = look
        if excess + doubt < -allowed:
            return "rolled_back"
        return "confirmed" if last else None
