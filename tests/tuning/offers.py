"""Simulated challengers of a known quality, offered to the gate."""

import numpy as np

from stream_ecos.tuning.gate import Comparison
from stream_ecos.tuning.settings import TuningSettings


def verdict_on(losses, errors, labels, size_ratio=1, margin=0):
    """`losses` and `errors` have a row for the live model and one for the challenger."""
    comparison, verdict = Comparison(TuningSettings().trial_rows, has_classes=True), None
    while verdict is None:
        part = slice(comparison.rows, comparison.rows + 500)
        comparison.add(losses[:, part], errors[:, part], labels[part], np.ones(500))
        verdict = comparison.judge_challenger(size_ratio, margin)
    return verdict


def is_promoted(live_errors, rival_errors, size_ratio, margin=0):
    """Both models are as sure when they are wrong as when they are right, so the loss tells no more than the error."""
    errors = np.array([live_errors, rival_errors], float)
    labels = np.arange(errors.shape[1]) % 2
    return verdict_on(0.25 + 1.25 * errors, errors, labels, size_ratio, margin) in ("better", "smaller")


def share_promoted(points, size_ratio, disagreement, run_length, offers, margin=0):
    """The challenger is `points` better. Outcomes come in runs of near copies, `run_length` rows on average."""
    rng, promoted = np.random.default_rng(0), 0
    for _ in range(offers):
        runs = np.cumsum(rng.random(TuningSettings().trial_rows) < 1 / run_length)
        draws = rng.random(runs[-1] + 1)[runs]
        live = draws < (disagreement + points / 100) / 2
        promoted += is_promoted(live, (draws < disagreement) & ~live, size_ratio, margin)
    return promoted / offers
