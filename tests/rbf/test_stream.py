import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks

from stream_ecos import GARBFStreamClassifier
from stream_ecos.errors import InputError
from stream_ecos.rbf.online import NODE_BUDGET
from stream_ecos.storage.archive import pack

QUICK = {"window": 300, "refit_every": 250, "population": 8, "generations": 2, "finalists": 2}


def quick(**settings):
    return GARBFStreamClassifier(**QUICK | settings)


def blobs(count, classes=(0, 1, 2), seed=0):
    """Class `c` lies out along axis `c` of six."""
    generator = np.random.default_rng(seed)
    labels = generator.choice(classes, count)
    return generator.normal(size=(count, 6)) + 6 * np.eye(6)[labels], labels.tolist()


def untidy(count):
    """Dicts with a category, gaps and a late feature; some have no label, and one class comes late."""
    matrix, labels = blobs(count)
    rows = [
        {"a": a, "b": b, "colour": "rgb"[label]}
        for (a, b, *_), label in zip(matrix.tolist(), labels, strict=True)
    ]
    for number, row in enumerate(rows):
        if number % 7 == 0:
            row["b"] = None
        if number > count // 2:
            row["late"] = number % 3
        if number % 11 == 0:
            labels[number] = None
        elif number > count * 0.7 and number % 5 == 0:
            labels[number] = "é"
    return rows, labels


def accuracy(model, rows, labels):
    return np.mean(np.equal(model.serve(rows, [None] * len(rows)).predictions, labels))


def state(model):
    return pack(model.to_state())


def test_passes_rivers_checks():
    checks.check_estimator(
        GARBFStreamClassifier(window=150, refit_every=150, generations=1, population=4, finalists=1)
    )


@pytest.mark.parametrize("batch", [7, 1000])
def test_any_batching_gives_the_same_answers_and_the_same_model(batch):
    rows, labels = untidy(700)
    one, many, expected, answers = quick(), quick(), [], []
    for row, label in zip(rows, labels, strict=True):
        expected.append((one.predict_one(row), max(one.predict_proba_one(row).values(), default=0)))
        one.learn_one(row, label)
    for start in range(0, len(rows), batch):
        served = many.serve(rows[start : start + batch], labels[start : start + batch])
        answers += zip(served.predictions, served.probabilities.max(axis=1), strict=True)
    assert answers == expected
    assert state(many) == state(one)
    assert one.n_learned == sum(label is not None for label in labels)


def test_a_frame_gives_the_answers_of_its_rows_as_dicts():
    rows, labels = untidy(400)
    expected = quick().serve(rows, labels).predictions
    assert quick().test_then_train(pd.DataFrame(rows), pd.Series(labels)).tolist() == expected


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, list])
def test_the_batch_methods_agree_with_the_row_methods(frame):
    rows, labels = untidy(90)
    labels, one, many = [label if label is None else str(label) for label in labels], quick(), quick()
    assert list(many.predict_many(frame(rows))) == [None] * len(rows)
    many.learn_many(frame(rows), labels)
    one.learn(rows, labels)
    assert list(many.predict_many(frame(rows))) == [one.predict_one(row) for row in rows]
    expected = [list(one.predict_proba_one(row).values()) for row in rows]
    assert np.asarray(many.predict_proba_many(frame(rows))).tolist() == expected
    assert state(many) == state(one)
    with pytest.raises(InputError, match="none of the model's features"):
        many.predict_many(pd.DataFrame({"other": [1]}))


def test_predicting_and_refused_rows_change_nothing():
    model = quick()
    assert (model.predict_one({"a": 1}), model.predict_proba_one({})) == (None, {})
    assert model.serve([{"a": 1}], [None]).predictions == [None]
    model.learn(*untidy(300))
    before = state(model)
    model.serve([{"a": 1e30, "new": 1, "colour": "pink"}, {"a": "text", "colour": 3}], [None, None])
    model.explain_one({"a": -1e308, "colour": "pink"})
    with pytest.raises(InputError, match="is a"):
        model.serve([{"new": 1}, {"a": object()}], ["new", 0])
    with pytest.raises(InputError, match="dict"):
        model.learn_one([1, 2], "new")
    with pytest.raises(InputError, match="1,024 classes"):
        model.learn(np.ones((2 * NODE_BUDGET, 2)), 10 + np.arange(2 * NODE_BUDGET) // 2)
    assert state(model) == before


@pytest.mark.parametrize("refit_every", [None, 250])
def test_it_is_accurate_from_its_first_rows(refit_every):
    rows, labels = blobs(600)
    predictions = quick(refit_every=refit_every).serve(rows * [1e-9, 1, 1e9, 1, 1, 1] + 5, labels).predictions
    right = np.equal(predictions, labels)
    assert right[20:100].mean() > 0.9
    assert right[100:].mean() > 0.98


def test_the_output_layer_follows_swapped_labels_between_refits():
    model = quick(refit_every=None, memory=100).refitted(*blobs(300), seed=0, threads=1)
    before = model.counters
    rows, labels = blobs(400, seed=1)
    swapped = [(label + 1) % 3 for label in labels]
    assert np.equal(model.serve(rows, swapped).predictions, swapped)[200:].mean() > 0.97
    assert model.counters == before


def test_a_new_class_is_learned_at_once():
    model = quick()
    model.learn(*blobs(260))
    rows, labels = blobs(150, (0, 1, 2, 2), seed=1)
    rows[np.equal(labels, 2) & (np.arange(150) % 2 == 0)] -= [5, 5, 6, 0, 0, 0]
    labels = [3 if row[:3].sum() < -4 else label for row, label in zip(rows, labels, strict=True)]
    right = np.equal(model.serve(rows, labels).predictions, labels)
    assert right[np.equal(labels, 3)][3:].mean() > 0.9


@pytest.mark.parametrize("refit_every", [None, 5000])
def test_a_class_that_falls_silent_is_still_recognised(refit_every):
    model = quick(refit_every=refit_every).refitted(*blobs(300), seed=0, threads=1)
    model.learn(*blobs(52_000, (0, 1), seed=1))
    assert accuracy(model, *blobs(200, (2,), seed=2)) > 0.9
    assert accuracy(model.refitted(*blobs(300, (0, 1)), seed=0, threads=1), *blobs(200, (2,), seed=2)) > 0.9


def test_classes_that_outnumber_the_window_survive_a_refit():
    rows = np.arange(40.0)[:, None] * [1, -1]
    model = quick(window=8, refit_every=20)
    model.learn(rows, list(range(40)))
    assert set(model.node_table()["label"]) == set(range(40))


def test_a_late_category_is_used_from_the_next_refit():
    noise = np.random.default_rng(0).normal(size=600).tolist()
    rows = [{"noise": noise[n]} | ({"colour": "rg"[n % 2]} if n >= 260 else {}) for n in range(600)]
    model = quick()
    model.learn(rows, [n % 2 == 1 for n in range(600)])
    assert [model.predict_one({"noise": 1, "colour": colour}) for colour in "rg"] == [False, True]
    assert next(iter(model.feature_relevances)) == "colour"
    table = model.node_table()
    assert set(zip(table["features"]["colour"], table["label"], strict=True)) == {("r", False), ("g", True)}


def test_an_empty_row_gets_the_class_prior():
    model = quick()
    model.learn(blobs(100)[0], ["a"] * 75 + ["b"] * 25)
    assert model.predict_proba_one({}) == {"a": 0.75, "b": 0.25}


def test_a_wild_first_value_does_no_lasting_harm():
    rows, labels = blobs(200)
    rows[0, :2] = 1e30, np.inf
    assert np.equal(quick().serve(rows, labels).predictions, labels)[70:].mean() > 0.97


def test_memory_levels_off_with_an_id_among_the_features():
    model, sizes = quick(refit_every=None), []
    for start in range(0, 30_000, 1000):
        model.learn([{"id": f"id{n}", "a": n % 2} for n in range(start, start + 1000)], [0, 1] * 500)
        sizes.append(model.nbytes)
    assert max(sizes[15:]) < 1.1 * max(sizes[:15])


def test_refitted_learns_each_row_once_and_leaves_the_original_alone():
    model = quick(refit_every=None)
    model.learn(*blobs(100))
    before, history = state(model), []
    rows, labels = blobs(400, (1, 2, 3), seed=1)
    challenger = model.refitted(rows, [None, *labels[1:]], seed=3, threads=2, progress=history.append)
    assert state(model) == before
    assert challenger.n_learned == challenger.copy().n_learned == 499
    assert [line.number for line in history] == [0, 1, 2]
    assert accuracy(challenger, *blobs(200, (0, 1, 2, 3), seed=2)) > 0.97
    assert challenger.counters["added"] - model.counters["added"] == challenger.n_nodes


def test_a_copy_without_its_own_refits_keeps_its_centroids():
    model = quick()
    model.learn(*blobs(260))
    tuned = model.for_tuner()
    tuned.learn(*blobs(600))
    assert (tuned.refit_every, tuned.n_learned, tuned.counters) == (None, 860, model.counters)


def test_adopting_takes_the_centroids_and_keeps_what_was_learned_since():
    live = quick(refit_every=None)
    live.learn(*blobs(300))
    challenger = live.refitted(*blobs(100, seed=1), seed=0, threads=1)
    live.learn(*blobs(500, (0, 1, 2, 3), seed=1))
    before, model = state(live), live.adopting(challenger)
    assert (state(live), model.n_learned) == (before, 800)
    taken = model.node_table()["features"][0][: challenger.n_nodes]
    np.testing.assert_allclose(taken, challenger.node_table()["features"][0])
    assert accuracy(model.copy(), *blobs(200, (0, 1, 2), seed=2)) > 0.9
    assert 3 in model.node_table()["label"]
    with pytest.raises(InputError, match="different rows"):
        challenger.adopting(live)


def test_explanations_are_plain_data_that_name_what_decided():
    model = quick()
    assert "No node" in model.debug_one({0: 1})
    assert model.node_table()["wins"].size == 0
    model.learn(*blobs(300, (0, 1)))
    row = dict(enumerate([6.0, 0, 0, 0, 0, None]))
    report = json.loads(json.dumps(model.explain_one(row), allow_nan=False))
    assert report["prediction"] == report["nodes"][0]["label"] == 0
    assert {feature["feature"] for feature in report["features"][:2]} == {0, 1}
    assert report["novelty"] < 0.6 < 0.8 < model.novelty_one({0: -20, 1: -20})
    assert "Prediction: 0" in model.debug_one(row)
    assert model.node_table()["wins"].sum() == 300


@pytest.mark.parametrize("setting", [{"window": 1}, {"refit_every": 0}, {"memory": "long"}, {"seed": -1}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        quick(**setting)
