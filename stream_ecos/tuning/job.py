"""One background run: cut a window into train and test rows, and breed a challenger from the snapshot."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_ecos.evolution.engine import Generation, Progress
from stream_ecos.secos.estimator import SECoS
from stream_ecos.secos.optimise import Result, optimise
from stream_ecos.tuning.journal import Chunk, take
from stream_ecos.tuning.settings import TuningSettings

TRAIN_SHARE = 1 / 3
"""Individuals go on learning through the test rows, so the larger part is spent on telling them apart."""
PATIENCE = 3


def _early_in_kind(kinds: Sequence[Hashable]) -> np.ndarray:
    totals = Counter(kinds)
    seen: Counter[Hashable] = Counter()
    early = np.empty(len(kinds), bool)
    for i, kind in enumerate(kinds):
        early[i] = seen[kind] < totals[kind] * TRAIN_SHARE
        seen[kind] += 1
    return early


def train_mask(window: Chunk, split: str, regression: bool) -> np.ndarray:
    """Which rows are for training: the earliest, the earliest of each class, or the earliest whole groups.

    A regressor's classes are its targets' quartiles. A split that would leave a side empty is made by time.
    """
    by_time = np.arange(len(window.labels)) < len(window.labels) * TRAIN_SHARE
    mask = by_time
    if split == "stratified":
        labels = window.labels
        mask = _early_in_kind(
            np.digitize(labels, np.quantile(labels, (0.25, 0.5, 0.75))).tolist() if regression else labels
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

    snapshot: Any
    """The live model as it was before the window's first row."""
    window: Chunk
    settings: TuningSettings
    seed: int
    delay: int
    max_nodes: int | None
    last_best: dict[str, Any] | None

    def run(self, threads: int | None = None, progress: Progress | None = None) -> Result[Any]:
        """A challenger that has learned every row of the window once."""
        rows, labels, _ = self.window
        if not isinstance(self.snapshot, SECoS):
            history: list[Generation] = []

            def record(generation: Generation) -> None:
                history.append(generation)
                if progress:
                    progress(generation)

            model = self.snapshot.refitted(rows, labels, seed=self.seed, threads=threads, progress=record)
            return Result(model, model.parameters, history)

        mask = train_mask(
            self.window, self.settings.split, regression=not hasattr(self.snapshot, "predict_proba_one")
        )
        train, test = (
            (take(rows, part), [labels[i] for i in part])
            for part in (np.flatnonzero(m).tolist() for m in (mask, ~mask))
        )
        result = optimise(
            self.snapshot,
            train,
            test,
            self.settings.population,
            self.settings.generations,
            self.seed,
            threads,
            progress,
            self.settings.size_weight,
            fitness="stream",
            delay=self.delay,
            max_nodes=self.max_nodes,
            also_try=self.last_best,
            patience=PATIENCE,
        )
        result.model.learn(*test)
        return result
