"""Simulated challengers of a known quality, offered to the gate."""

import numpy as np

from stream_ecos.tuning.gate import Comparison
from stream_ecos.tuning.settings import TuningSettings


def is_promoted(live_errors, rival_errors, size_ratio):
    settings, verdict = TuningSettings(), None
    comparison = Comparison(settings.trial_rows, relative=False)
    while verdict is None:
        part = slice(comparison.rows, comparison.rows + 250)
        comparison.add((live_errors[part] * 1.0).tolist(), (rival_errors[part] * 1.0).tolist())
        verdict = comparison.judge_challenger(size_ratio, settings.margin)
    return verdict in ("better", "smaller")


def share_promoted(points, size_ratio, disagreement, run_length, offers):
    """The challenger is `points` better. Outcomes come in runs of near copies, `run_length` rows on average."""
    rng, promoted = np.random.default_rng(0), 0
    for _ in range(offers):
        runs = np.cumsum(rng.random(TuningSettings().trial_rows) < 1 / run_length)
        draws = rng.random(runs[-1] + 1)[runs]
        live = draws < (disagreement + points / 100) / 2
        promoted += is_promoted(live, (draws < disagreement) & ~live, size_ratio)
    return promoted / offers
