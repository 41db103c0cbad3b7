import numpy as np
import pytest

from stream_ecos import GARBFStreamClassifier, SECoSClassifier, SECoSRegressor, feature_importances
from tests.synthetic import snapshot


def rows(count, seed):
    """`strong` and its `copy` can stand in for each other. Nothing can for `alone` or `weak`."""
    alone, weak, strong, noise = np.random.default_rng(seed).normal(size=(4, count))
    columns = {"alone": alone, "weak": weak, "strong": strong, "copy": 2 * strong, "noise": noise}
    return [dict(zip(columns, row, strict=True)) for row in np.transpose([*columns.values()]).tolist()], (
        2 * alone + weak + 3 * strong
    )


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("kind", [SECoSClassifier, SECoSRegressor, GARBFStreamClassifier])
def test_a_feature_is_worth_what_dropping_it_costs(kind, delay):
    model, (past, later) = kind().for_tuner(), (rows(1500, seed) for seed in (0, 1))
    past, later = ((X, y > 0 if model.task.has_classes else y) for X, y in (past, later))
    model.learn(*past)
    before = snapshot(model)
    worth = feature_importances(model, *later, delay=delay)
    assert list(worth)[:2] == ["alone", "weak"]
    assert max(abs(worth[name]) for name in ("strong", "copy", "noise")) < worth["alone"] / 3
    assert snapshot(model) == before
