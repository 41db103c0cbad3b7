import numpy as np
import pytest

from stream_ecos.tuning.gate import Comparison
from tests.tuning.offers import share_promoted


@pytest.mark.parametrize("size_ratio", [1, 0.5])
@pytest.mark.parametrize(("disagreement", "run_length"), [(0.1, 1), (0.3, 1), (0.1, 5), (0.1, 20)])
def test_challengers_two_points_worse_are_seldom_promoted(size_ratio, disagreement, run_length):
    assert share_promoted(-2, size_ratio, disagreement, run_length, offers=200) < 0.05


@pytest.mark.parametrize("disagreement", [0.05, 0.3])
def test_challengers_two_points_better_are_promoted(disagreement):
    assert share_promoted(2, 1, disagreement, 1, offers=100) > 0.8


def test_an_equal_challenger_is_promoted_only_if_clearly_smaller():
    assert share_promoted(0, 0.9, 0.03, 1, offers=100) < 0.1
    assert share_promoted(0, 0.5, 0.03, 1, offers=100) > 0.9


def test_correlated_neighbours_widen_the_standard_error():
    live, rival = np.random.default_rng(0).integers(2, size=(2, 4000)) * 1.0
    errors = []
    for losses in ((live, rival), (np.repeat(live[:200], 20), np.repeat(rival[:200], 20))):
        comparison = Comparison(4000, relative=False)
        comparison.add(*(part.tolist() for part in losses))
        errors.append(comparison.estimate()[1])
    assert 3 < errors[1] / errors[0] < 7  # the square root of 20 is 4.5
