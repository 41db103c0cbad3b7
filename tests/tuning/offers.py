"""Simulated challengers of a known quality, offered to the gate."""

import numpy as np

from stream_ecos.tuning.gate import Comparison
from stream_ecos.tuning.settings import TuningSettings


def share_promoted(points, size_ratio, disagreement, run_length, offers):
    """The challenger is `points` better. Outcomes come in runs of near copies, `run_length` rows on average."""
    rng, settings, promoted = np.random.default_rng(0), TuningSettings(), 0
    for _ in range(offers):
        runs = np.cumsum(rng.random(settings.trial_rows) < 1 / run_length)
        draws = rng.random(runs[-1] + 1)[runs]
        live = draws < (disagreement + points / 100) / 2
        rival = (draws < disagreement) & ~live
        comparison, verdict = Comparison(settings.trial_rows, relative=False), None
        while verdict is None:
            part = slice(comparison.rows, comparison.rows + 250)
            comparison.add((live[part] * 1.0).tolist(), (rival[part] * 1.0).tolist())
            verdict = comparison.judge_challenger(size_ratio, settings.margin)
        promoted += verdict in ("better", "smaller")
    return promoted / offers
