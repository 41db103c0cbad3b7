import numpy as np
import pandas as pd
import pytest
from river import utils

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


def test_promotions_for_size_cost_silent_rare_classes_little():
    """They lie in random directions, from among the other classes, where any model loses them, to well clear."""
    rng, distances = np.random.default_rng(0), np.array([2, 2.5, 3, 3.5, 4, 5, 6, 8])
    directions = rng.normal(size=(8, 6))
    offsets = directions * (distances / np.linalg.norm(directions, axis=1))[:, None]
    labels = np.tile(np.arange(8), 70)
    rare, labels = blobs(3000)[0].mean(axis=0) + offsets[labels] + rng.normal(0, 0.3, (560, 6)), labels + 10
    tuned = SelfOptimisingClassifier(window_rows=500, every_rows=0, margin=0.2, size_weight=0.01, **QUICK)
    recalls = []
    for model in (SECoSClassifier(), tuned):
        model.learn_many(*blobs(500))
        model.learn_many(rare[:160], labels[:160])
        for seed in range(20):
            X, y = blobs(1000, noise=(0.5, 1.0)[seed // 5 % 2], seed=seed)
            model.learn_many(X, (y + seed // 10) % 3)
        recalls.append(accuracy(model.predict_many(rare[160:]), labels[160:]))
    assert tuned.version >= 2
    assert recalls[1] > recalls[0] - 0.1


def test_weights_count_as_in_the_model_itself():
    X, y = blobs(700)
    weights = np.where(y == 0, 5.0, np.arange(700) % 2)
    plain, by_row, batched = SECoSClassifier(), SelfOptimisingClassifier(), SelfOptimisingClassifier()
    plain.learn_many(X, y, weights)
    batched.learn_many(X, y, w=weights)
    for x, label, weight in zip(as_dicts(X), y.tolist(), weights.tolist(), strict=True):
        by_row.learn_one(x, label, w=weight)
    assert snapshot(plain) == snapshot(by_row.model) == snapshot(batched.model)


@pytest.mark.parametrize("batches", [False, True])
def test_the_delay_of_each_label_is_known_untold(batches):
    X, y = blobs(600)
    rows = [{"nested": {"values": row}} for row in X.tolist()]
    told, wrapper = SECoSClassifier(), SelfOptimisingClassifier()
    for part in np.split(np.arange(600), 12):
        batch, labels = [rows[i] for i in part], y[part].tolist()
        told.learn(batch, labels, delays=range(50))
        if batches:
            wrapper.predict_many(batch)
            wrapper.learn_many(batch, labels)
        else:
            for x in batch:
                wrapper.predict_proba_one(x)
            for x, label in zip(batch, labels, strict=True):
                wrapper.learn_one(x, label)
    assert snapshot(wrapper.model) == snapshot(told)
    assert wrapper._tuner.phase.journal.pop(100).delays.tolist() == [*range(50)] * 2


def test_a_stated_label_delay_holds_when_labels_come_sooner():
    plain = SECoSClassifier(label_delay=50)
    wrapper = SelfOptimisingClassifier(plain)
    for model in (plain, wrapper):
        for seed in range(8):
            model.predict_many((batch := blobs(50, seed=seed))[0])
            model.learn_many(*batch)
    assert snapshot(wrapper.model) == snapshot(plain)


def test_mutate_and_a_clone_with_attributes_keep_what_was_learned():
    model = SelfOptimisingClassifier(window_rows=500)
    model.learn_many(*blobs(330))
    twin = model.clone({"model": {"max_nodes": 20}}, include_attributes=True)
    model.mutate({"model": {"max_nodes": 30}, "trial_rows": 100})
    assert [(one.model.n_learned, one.n_nodes) for one in (model, twin)] == [(330, 30), (330, 20)]
    assert (model.clone().model.max_nodes, model.clone().settings) == (
        30,
        {"window_rows": 500, "trial_rows": 100},
    )
    with pytest.raises(InputError, match="window_rows"):
        model.mutate({"model": {"max_nodes": 5}, "window_rows": 0})
    assert model.n_nodes == 30


def test_a_nested_grid_reaches_the_models_parameters():
    grid = {"model": {"max_nodes": [10, 20]}, "window_rows": [100, 200]}
    models = utils.expand_param_grid(SelfOptimisingRegressor(SECoSRegressor(active_nodes=4)), grid)
    found = {(one.model.max_nodes, one.settings["window_rows"], one.model.active_nodes) for one in models}
    assert found == {(10, 100, 4), (10, 200, 4), (20, 100, 4), (20, 200, 4)}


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
