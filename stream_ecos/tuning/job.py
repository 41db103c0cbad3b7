"""One background run: cut a window into train and test rows, and breed a challenger from the snapshot."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_ecos.learners.breeding import Breeding, Progress, Result
from stream_ecos.learners.contract import Learner
from stream_ecos.tuning.importance import importances
from stream_ecos.tuning.journal import LabelledRows
from stream_ecos.tuning.settings import TuningSettings

FEATURES_MEASURED = 32
TRAIN_SHARE = 1 / 3
"""Individuals go on learning through the test rows, so the larger part is spent on telling them apart."""


def unusable(window: LabelledRows, settings: TuningSettings) -> str | None:
    """Why no challenger can be bred from this window, if none can."""
    if len(window.labels) < settings.fewest_rows:
        return "tiny" if window.labels else "idle"
    return "one_class" if len(set(window.labels)) < 2 else None


def _early_in_kind(kinds: Sequence[Hashable]) -> np.ndarray:
    totals = Counter(kinds)
    seen: Counter[Hashable] = Counter()
    early = np.empty(len(kinds), bool)
    for i, kind in enumerate(kinds):
        early[i] = seen[kind] < totals[kind] * TRAIN_SHARE
        seen[kind] += 1
    return early


def train_mask(window: LabelledRows, split: str, has_classes: bool) -> np.ndarray:
    """Which rows are for training: the earliest, the earliest of each class, or the earliest whole groups.

    A regressor's classes are its targets' quartiles. A split that would leave a side empty is made by time.
    """
    by_time = np.arange(len(window.labels)) < len(window.labels) * TRAIN_SHARE
    mask = by_time
    if split == "stratified":
        labels = window.labels
        mask = _early_in_kind(
            labels if has_classes else np.digitize(labels, np.quantile(labels, (0.25, 0.5, 0.75))).tolist()
        )
    elif split == "grouped":
        sizes, chosen, rows = Counter(window.groups), set(), 0
        for group, size in list(sizes.items())[:-1]:
            if rows < len(by_time) * TRAIN_SHARE:
                chosen.add(group)
                rows += size
        mask = np.array([group in chosen for group in window.groups])
    return mask if 0 < mask.sum() < len(mask) else by_time


@dataclass(frozen=True)
class Job:
    """Picklable, so that another process can run it."""

    snapshot: Learner
    """The live model as it was before the window's first row."""
    window: LabelledRows
    settings: TuningSettings
    seed: int
    first_parameters: dict[str, Any]
    last_best: dict[str, Any] | None

    def run(self, threads: int | None = None, progress: Progress | None = None) -> Result[Learner]:
        """`breed`, and measure what the live model's features are worth."""
        result = self.breed(threads, progress)
        return replace(
            result, importances=importances(self.snapshot, self.window, threads, FEATURES_MEASURED)
        )

    def breed(self, threads: int | None = None, progress: Progress | None = None) -> Result[Learner]:
        """A challenger that has learned every row of the window once."""
        window, settings = self.window, self.settings
        breeding = Breeding(
            window.rows,
            window.labels,
            window.weights,
            window.delays,
            train_mask(window, settings.split, self.snapshot.task.has_classes),
            self.seed,
            settings.population,
            settings.generations,
            settings.size_weight,
            self.first_parameters,
            self.last_best,
        )
        return self.snapshot.breed(breeding, threads, progress)
