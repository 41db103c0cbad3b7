import numpy as np
import pandas as pd
import pytest

from stream_ecos import SECoSClassifier, SECoSRegressor, SelfOptimisingClassifier, SelfOptimisingRegressor
from stream_ecos.errors import InputError
from tests.synthetic import accuracy, as_dicts, blobs, rings, row_loop, snapshot

QUICK = {"population": 8, "generations": 4}


def test_a_seed_repeats_however_the_rows_are_batched():
    X, y = blobs(6000, noise=1.2)
    by_row, array, frame = (SelfOptimisingClassifier(seed=3, **QUICK) for _ in range(3))
    expected = row_loop(by_row, as_dicts(X), y.tolist())
    assert array.test_then_train(X, y).tolist() == expected
    for part in np.array_split(np.arange(len(y)), 7):
        frame.learn_many(pd.DataFrame(X[part]), y[part])
    assert by_row.version > 0
    assert snapshot(by_row) == snapshot(array) == snapshot(frame)


def test_for_those_who_ask_it_shrinks_the_network_on_a_noisy_stream_at_little_cost():
    X, y = blobs(15_000, noise=1.2)
    off, on = SECoSClassifier(), SelfOptimisingClassifier(size_weight=0.004, margin=0.01, **QUICK)
    assert accuracy(on.test_then_train(X, y), y) > accuracy(off.test_then_train(X, y), y) - 0.005
    assert on.n_nodes < off.n_nodes / 2
    assert on.model.n_learned == len(y)


@pytest.mark.parametrize("regression", [False, True])
def test_it_rescues_bad_parameters_and_a_clone_starts_from_them_again(regression):
    X, y = rings(8000)
    kind, wrapper = (
        (SECoSRegressor, SelfOptimisingRegressor)
        if regression
        else (SECoSClassifier, SelfOptimisingClassifier)
    )
    bad = kind(relevance_rate=0, active_nodes=1, learning_rate_one=1, error_threshold=1)
    tuned = wrapper(bad, **QUICK)
    errors = [np.abs(model.test_then_train(X, y)[4000:] - y[4000:]).mean() for model in (tuned, bad)]
    assert errors[0] < errors[1] / 2
    assert tuned.clone().model.parameters == bad.parameters != tuned.model.parameters


def test_a_silent_rare_class_is_still_recognised_after_many_promotions():
    rare = np.random.default_rng(0).normal(0, 0.3, (105, 6)) + np.array([6, -6, 0, 0, 0, 0])
    model = SelfOptimisingClassifier(window_rows=500, every_rows=0, margin=0.05, size_weight=0.01, **QUICK)
    model.learn_many(*blobs(500))
    model.learn_many(rare[:5], [9] * 5)
    promotions = 0
    for seed in range(300):
        X, y = blobs(1000, noise=(0.5, 1.5)[seed // 5 % 2], seed=seed)
        before = model.version
        model.learn_many(X, (y + seed // 10) % 3)
        promotions += model.version - before
    assert promotions >= 10
    assert accuracy(model.predict_many(rare[5:]), [9] * 100) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": SECoSRegressor()}, "cannot tune a SECoSRegressor"),
        ({"windows": 5}, "windows: Extra inputs"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        SelfOptimisingClassifier(**arguments)


def test_a_bad_row_late_in_a_batch_loses_nothing():
    model = SelfOptimisingClassifier()
    with pytest.raises(InputError, match="is a"):
        model.learn_many([{"a": 1}] * 200 + [{"a": object()}], [0] * 201)
    assert model.model.n_learned == 0
