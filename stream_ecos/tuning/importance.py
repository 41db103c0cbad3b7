"""What each feature is worth: how much the loss rises when a model must do without it."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.evolution.engine import Evaluator
from stream_ecos.learners.answers import joined
from stream_ecos.learners.contract import Learner
from stream_ecos.learners.labels import are_learned, as_list, sample_weights
from stream_ecos.rows import count_rows
from stream_ecos.tuning.gate import MOST_LOSS
from stream_ecos.tuning.journal import LabelledRows, sliceable

SETTLING_SHARE = 1 / 3
"""Of the rows, which a model learns unscored, to get used to doing without the feature."""


def feature_importances(
    model: Any, X: Any, y: Any, w: Any = None, *, delay: int = 0, threads: int | None = None
) -> dict[Any, float]:
    """For each feature, largest first, the share by which the loss rises when the model must do without it.

    Copies of `model` go test-then-train through these rows, which it should not have learned: one with every
    feature, and one without each. So 0.1 is 10% more log loss or absolute error, and a feature that is useless, or
    that others can stand in for, is near 0. Labels are learned about `delay` rows late.

    Examples
    --------
    >>> from stream_ecos import SECoSClassifier
    >>> X = np.random.default_rng(0).random((900, 3))
    >>> next(iter(feature_importances(SECoSClassifier(), X, X[:, 2] > 0.5)))
    2
    """
    learner, labels = model.for_tuner(), as_list(y, "labels")
    if len(labels) != count_rows(X):
        raise InputError(f"got {count_rows(X)} rows and {len(labels)} labels")
    rows = LabelledRows.of(
        sliceable(X), labels, sample_weights(w, len(labels)), [max(delay, 0)] * len(labels)
    )
    rows = rows.take(np.flatnonzero(are_learned(labels, rows.weights)).tolist())
    if len(rows.labels) < 3:
        raise InputError(
            "feature importances need at least 3 labelled rows, and are steady from a few thousand"
        )
    return importances(learner, rows, threads)


def importances(
    model: Learner, window: LabelledRows, threads: int | None, most: int | None = None
) -> dict[Any, float]:
    """With `most`, only so many features are tried: those of text, and then those with most of the distance."""
    whole = model.copy()
    losses = _served_losses(whole, window)
    cut = MOST_LOSS if model.task.has_classes else 10 * float(np.quantile(losses, 0.95)) or np.inf
    weights = window.weights[-len(losses) :]
    usual = float(np.minimum(losses, cut) @ weights) or 1.0

    def rise(name: Hashable) -> float:
        lacking = model.copy()
        lacking.configure(kinds=model.reading.declared | {str(name): "ignore"})
        return (
            float((np.minimum(_served_losses(lacking, window), cut) - np.minimum(losses, cut)) @ weights)
            / usual
        )

    relevances = whole.feature_relevances
    names = [name for name, kind in whole.reading.kinds.items() if kind != "ignore"]
    names = sorted(names, key=lambda name: -relevances.get(name, 1.0))[:most]
    with Evaluator(rise, lambda name: name, threads) as evaluate:
        return dict(sorted(zip(names, evaluate(names), strict=True), key=lambda pair: -pair[1]))


def blended(earlier: dict[str, float], latest: dict[Any, float]) -> dict[str, float]:
    """One window is noisy, so the latest counts for a third."""
    both = {str(name): (2 * earlier.get(str(name), rise) + rise) / 3 for name, rise in latest.items()}
    return dict(sorted(both.items(), key=lambda pair: -pair[1]))


def _served_losses(model: Learner, window: LabelledRows) -> np.ndarray:
    """Of the rows after the settling ones. With late labels, a batch is answered whole before it is learned."""
    first = int(len(window.labels) * SETTLING_SHARE)
    window.cut(slice(first)).teach(model)
    scored = window.cut(slice(first, None))
    if size := min(2 * int(np.median(window.delays)), first):
        parts = []
        for start in range(0, len(scored.labels), size):
            batch = scored.cut(slice(start, start + size))
            parts.append(model.answer(batch.rows))
            batch.teach(model)
        answers = joined(parts)
    else:
        answers = model.serve(scored.rows, scored.labels, scored.weights)
    return np.nan_to_num(model.task.losses(answers, scored.labels))
