"""Streams whose classes come, go and change their meaning."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine

from stream_ecos import SECoSClassifier
from tests.synthetic import accuracy, blobs, rings


def rare_rows(rows, seed):
    return np.random.default_rng(seed).normal(0, 0.3, (rows, 6)) + np.array([5, -5, 0, 0, 0, 0])


def test_a_new_class_is_learned_at_once_and_outlasts_a_long_silence():
    model = SECoSClassifier(max_nodes=256)
    model.learn_many(*blobs(50_000, noise=1.2))
    model.learn_many(rare_rows(3, 0), ["rare"] * 3)
    assert accuracy(model.predict_many(rare_rows(100, 1)), ["rare"] * 100) > 0.9
    model.learn_many(*blobs(50_000, noise=1.2, seed=1))
    assert model.counters["evicted"] > 20_000
    assert accuracy(model.predict_many(rare_rows(100, 1)), ["rare"] * 100) > 0.9


def test_after_labels_swap_it_recovers_about_as_fast_as_a_fresh_model():
    model = SECoSClassifier()
    model.learn_many(*rings(20_000))
    X, y = rings(1000, seed=1)
    swapped, fresh = (
        accuracy(m.test_then_train(X, 1 - y), 1 - y, last=900) for m in (model, SECoSClassifier())
    )
    assert swapped > fresh - 0.02


def test_rows_sorted_by_class_teach_nearly_as_well_as_shuffled_ones():
    X, y = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [1350])
    scores = []
    for order in (train, train[np.argsort(y[train], kind="stable")]):
        model = SECoSClassifier()
        model.learn_many(X[order], y[order])
        scores.append(accuracy(model.predict_many(X[test]), y[test]))
    assert scores[1] > scores[0] - 0.05 > 0.9


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_small_table_sorted_by_class_is_learned(load):
    X, y = load(return_X_y=True)
    held, model = np.arange(len(y)) % 3 == 0, SECoSClassifier()
    model.learn_many(X[~held], y[~held])
    assert accuracy(model.predict_many(X[held]), y[held]) >= 0.92


def test_probabilities_mean_what_they_say():
    model = SECoSClassifier()
    model.learn_many(*blobs(10_000, noise=1.5))
    X, y = blobs(5000, noise=1.5, seed=1)
    confidence, right = model.predict_proba_many(X).max(axis=1), model.predict_many(X) == y
    fifths = np.argsort(confidence).reshape(5, -1)
    assert np.abs(confidence[fifths].mean(axis=1) - right[fifths].mean(axis=1)).mean() < 0.05


def test_sample_weights_shift_the_answers():
    X, y = blobs(5000, classes=2, noise=3)
    shares = []
    for weight in (0.2, 1, 5):
        model = SECoSClassifier()
        model.learn_many(X, y, np.where(y == 1, weight, 1.0))
        shares.append(model.predict_many(blobs(2000, classes=2, noise=3, seed=1)[0]).mean())
    assert shares[0] + 0.1 < shares[1] < shares[2] - 0.1


def test_memory_stops_growing_at_the_budget():
    model, sizes = SECoSClassifier(), set()
    for seed in range(3):
        model.learn_many(*blobs(6000, features=78, classes=39, noise=5, seed=seed))
        sizes.add(model.nbytes)
    assert model.n_nodes == 4096
    assert len(sizes) == 1
    assert sizes.pop() < 10e6


def test_a_smaller_budget_evicts_at_once_and_keeps_every_class():
    model = SECoSClassifier()
    model.learn_many(*blobs(3000, classes=10))
    model.max_nodes = 50
    assert model.n_nodes == 50
    assert set(model.node_table()["label"]) == set(range(10))


def test_a_silent_class_is_not_worn_away_by_its_neighbours_stray_rows():
    model = SECoSClassifier(max_nodes=64)
    model.learn_many(*blobs(500))
    model.learn_many(rare_rows(5, 0), [9] * 5)
    model.learn_many(*blobs(300_000, noise=1.5))
    assert accuracy(model.predict_many(rare_rows(100, 1)), [9] * 100) > 0.9
