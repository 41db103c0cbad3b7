import numpy as np
import pytest

from stream_ecos.tuning.gate import Paired
from tests.tuning.offers import share_promoted, verdict_on


@pytest.mark.parametrize("size_ratio", [1, 0.5])
@pytest.mark.parametrize(("disagreement", "run_length"), [(0.1, 1), (0.3, 1), (0.1, 5), (0.1, 20)])
def test_challengers_two_points_worse_are_seldom_promoted(size_ratio, disagreement, run_length):
    assert share_promoted(-2, size_ratio, disagreement, run_length, offers=200, margin=0.01) < 0.05


@pytest.mark.parametrize("disagreement", [0.05, 0.3])
def test_challengers_two_points_better_are_promoted(disagreement):
    assert share_promoted(2, 1, disagreement, 1, offers=100) > 0.8


def test_an_equal_challenger_is_promoted_only_if_clearly_smaller():
    assert share_promoted(0, 0.9, 0.03, 1, offers=100, margin=0.01) < 0.1
    assert share_promoted(0, 0.5, 0.03, 1, offers=100, margin=0.01) > 0.9


def test_without_a_margin_a_smaller_challenger_may_cost_nothing():
    assert share_promoted(0, 0.3, 0.002, 1, offers=100) > 0.4
    assert share_promoted(-0.5, 0.3, 0.03, 1, offers=100) < 0.03
    assert share_promoted(-2, 0.3, 0.1, 20, offers=100) < 0.03
    assert share_promoted(-0.5, 0.3, 0.03, 1, offers=100, margin=0.02) > 0.9


def rare_positive_verdicts(live, rival, **terms):
    """One row in a hundred is positive, so neither model ever predicts it. Each maps the true odds to its own."""
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        truth = np.minimum(0.005 * rng.lognormal(0, 1.2, 8000), 0.4)
        labels = rng.random(8000) < truth
        given = np.array([live(truth), rival(truth)])
        losses = -np.log(np.where(labels, given, 1 - given))
        verdicts.append(verdict_on(losses, np.array([labels, labels], float), labels, **terms))
    return np.isin(verdicts, ["better", "smaller"]).mean()


def test_with_rare_positives_the_gate_tells_what_accuracy_cannot():
    def knowing(truth):
        return truth

    def blind(truth):
        return np.full_like(truth, 0.01)

    assert rare_positive_verdicts(blind, knowing) > 0.9
    assert rare_positive_verdicts(knowing, lambda truth: truth / 3) < 0.03
    assert rare_positive_verdicts(knowing, blind, size_ratio=0.1, margin=0.01) < 0.03


def test_correlated_neighbours_widen_the_standard_error():
    live, rival = np.random.default_rng(0).integers(2, size=(2, 4000)) * 1.0
    errors = []
    for losses in ((live, rival), (np.repeat(live[:200], 20), np.repeat(rival[:200], 20))):
        paired = Paired()
        paired.add(*(part.tolist() for part in losses), first=0, block=100)
        errors.append(paired.excess(4000, block=100, unit=1).error)
    assert 3 < errors[1] / errors[0] < 7  # the square root of 20 is 4.5
