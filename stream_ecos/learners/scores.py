"""The arithmetic of scores. NaN marks a row that a score leaves out, and None a score that no rows define."""

import numpy as np


def mean(values: np.ndarray) -> float | None:
    values = values[~np.isnan(values)]
    with np.errstate(over="ignore", invalid="ignore"):
        result = values.mean() if values.size else np.nan
    return float(result) if np.isfinite(result) else None


def ranking(scores: np.ndarray, positive: np.ndarray) -> tuple[float | None, float | None]:
    """The area under the ROC curve and the average precision, with tied scores taken together."""
    known = ~np.isnan(scores)
    scores, positive = scores[known], positive[known]
    if positive.all() or not positive.any():
        return None, None
    _, level = np.unique(-scores, return_inverse=True)
    hits, misses = np.bincount(level, positive), np.bincount(level, ~positive)
    hits_so_far, misses_so_far = hits.cumsum(), misses.cumsum()
    auc = misses @ (hits_so_far - hits / 2) / (hits.sum() * misses.sum())
    return float(auc), float(hits @ (hits_so_far / (hits_so_far + misses_so_far)) / hits.sum())
