"""Rows as real streams bring them."""

import decimal
import math

import numpy as np
import pandas as pd
import pytest

from stream_ecos import SECoSClassifier, SECoSRegressor
from stream_ecos.errors import InputError
from tests.synthetic import accuracy, as_dicts, blobs, rings, row_loop, snapshot

X, Y = rings(4000)


def late_accuracy(rows, labels=Y):
    return accuracy(SECoSClassifier().test_then_train(rows, labels), labels, last=2000)


@pytest.fixture(scope="module")
def clean():
    score = late_accuracy(X)
    assert score > 0.93
    return score


def trained(kind=SECoSClassifier):
    model = kind()
    model.learn_many(X[:500], Y[:500])
    return model


def test_nan_none_and_an_absent_key_all_mean_missing():
    snapshots = set()
    for gap in ({1: math.nan}, {1: None}, {1: pd.NA}, {1: math.inf}, {}):
        model = trained()
        model.learn_one({0: 0.5, 2: 0.1, 3: 0.2} | gap, 1)
        snapshots.add(snapshot(model))
    assert len(snapshots) == 1


def test_missing_values_are_left_out_and_not_averaged_in(clean):
    gappy = X + 1000
    gappy[:, 2:][np.random.default_rng(0).random((len(X), 2)) < 0.5] = np.nan
    model = SECoSClassifier()
    assert accuracy(model.test_then_train(gappy, Y), Y, last=2000) > clean - 0.02
    assert np.nanmin(model.node_table()["features"][2]) >= 999


def test_a_feature_that_comes_late_is_learned_from_then_on():
    noise, y = blobs(7000, noise=50)
    rows = [x | ({"hint": float(y[i])} if i >= 5000 else {}) for i, x in enumerate(as_dicts(noise))]
    assert accuracy(SECoSClassifier().test_then_train(rows, y), y, last=1000) > 0.97


def test_an_empty_row_gets_the_class_prior():
    model = SECoSClassifier()
    model.learn_many(X[:4], ["a", "b", "b", "b"])
    assert model.predict_proba_one({}) == {"a": 0.25, "b": 0.75}
    assert model.predict_one({"unknown": 1}) == "b"


@pytest.mark.parametrize("row", [0, 1, 700])
@pytest.mark.parametrize("wild", [1e30, -1e12, math.inf, 1e6])
def test_one_wild_value_leaves_later_accuracy_as_it_was(clean, row, wild):
    spoiled = X.copy()
    spoiled[row, 0] = wild
    assert late_accuracy(spoiled) > clean - 0.01


@pytest.mark.parametrize("row", [0, 700])
def test_one_wild_target_leaves_later_errors_as_they_were(row):
    targets = X[:, 0] ** 2 + X[:, 1]
    spoiled = np.where(np.arange(len(X)) == row, 1e30, targets)
    errors = [
        np.abs(SECoSRegressor().test_then_train(X, y) - targets)[2000:].mean() for y in (targets, spoiled)
    ]
    assert errors[1] < 1.3 * errors[0] < 0.05


@pytest.mark.parametrize("kind", [SECoSClassifier, SECoSRegressor])
def test_identical_rows_take_a_handful_of_nodes(kind):
    model = kind()
    model.learn_many(np.full((1024, 3), 7.0), np.arange(1024) % 8 == 0)
    assert model.n_nodes <= 16
    assert model.predict_one({0: 7.0, 1: 7.0, 2: 7.0}) == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e-30, 0), (1e40, 0), ([1e-9, 1e9, 1, 1e3], 5)])
def test_units_make_no_difference(clean, scale, shift):
    assert late_accuracy(X * scale + shift) == pytest.approx(clean, abs=0.01)


def test_constant_irrelevant_and_id_columns_cost_little(clean):
    noise = np.random.default_rng(1).normal(size=(len(X), 10))
    assert late_accuracy(np.column_stack([X, noise, np.ones(len(X)), np.arange(len(X))])) > clean - 0.03


def test_strings_are_categories_and_bools_are_numbers():
    rng = np.random.default_rng(0)
    rows = [
        {"colour": str(rng.choice(["red", "é", "blue"])), "flag": bool(rng.integers(2)), "id": f"row {i}"}
        for i in range(1000)
    ]
    labels = [(x["colour"] == "red") != x["flag"] for x in rows]
    model = SECoSClassifier()
    assert accuracy(row_loop(model, rows, labels), labels, last=500) == 1
    table = model.node_table()["features"]
    assert set(table["colour"]) == {"red", "é", "blue"}
    assert set(table["flag"]) == {0, 1}


def test_decimals_and_numpy_scalars_are_numbers():
    odd = {
        "d": decimal.Decimal("0.5"),
        "n": np.float32(2),
        "i": np.int8(3),
    }
    one, other = SECoSClassifier(), SECoSClassifier()
    one.learn_one(odd, "a")
    other.learn_one({"d": 0.5, "n": 2.0, "i": 3.0}, "a")
    assert snapshot(one) == snapshot(other)


@pytest.mark.parametrize("label", [0, False, "", "é", 2.5, ("a", 1)])
def test_labels_come_back_with_their_type(label):
    model = SECoSClassifier()
    model.learn_many(X[:2], [label, "other"])
    for answer in (model.predict_one(as_dicts(X)[0]), model.predict_many(X[:1])[0]):
        assert (answer, type(answer)) == (label, type(label))


@pytest.mark.parametrize("kind", [SECoSClassifier, SECoSRegressor])
def test_predicting_and_unlabelled_rows_change_nothing(kind):
    model = trained(kind)
    before = snapshot(model)
    for x in ({0: 1e30, 1: -math.inf, "new": "text"}, {}, {0: "text"}):
        model.predict_one(x), model.debug_one(x), model.novelty_one(x)
        model.learn_one(x, None), model.learn_one(x, math.nan), model.learn_one(x, 5, w=0)
    model.predict_many(X)
    assert snapshot(model) == before


def test_answers_before_any_learning():
    assert SECoSClassifier().predict_one({"a": 1}) is None
    assert SECoSClassifier().predict_proba_one({"a": 1}) == {}
    assert SECoSClassifier().predict_many(X[:2]).tolist() == [None, None]
    assert SECoSRegressor().predict_one({"a": 1}) == 0.0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one([1, 2, 3, 4], "new"), "dict of feature name to value, not a list"),
        (lambda model: model.learn_one(pd.DataFrame(X), 1), "dict of feature name to value, not a DataFrame"),
        (lambda model: model.learn_one({"new": 1, 0: object()}, "new"), "0 is a"),
        (lambda model: model.learn_one({"new": 1}, ["a"]), "label must be"),
        (lambda model: model.learn_one({"new": 1}, "new", w=-1), "sample weights"),
        (lambda model: model.learn_many(X[:3], [7, 8]), "3 rows and 2 labels"),
        (lambda model: model.learn_many(X[0], [7, 8, 9, 1]), "2-D array"),
        (lambda model: model.learn_many([[1, 2], [3]], [7, 8]), "differ in length"),
        (lambda model: model.learn_many(X[:2], X[:2]), "1-D array"),
        (lambda model: model.predict_many(X[:, :3]), "3 columns do not cover"),
        (lambda model: model.predict_many(pd.DataFrame({"other": [1]})), "none of the model's features"),
        (
            lambda model: model.learn_many(np.zeros((20_002, 4)), np.arange(20_002) // 2),
            "limit of 10,000 classes",
        ),
        (lambda model: setattr(model, "max_nodes", 0), "max_nodes must be a whole number from 1"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(call, message):
    model = trained()
    before = snapshot(model)
    with pytest.raises(InputError, match=message):
        call(model)
    assert snapshot(model) == before


def test_sparse_one_hot_rows_tell_by_which_features_they_have():
    codes = np.random.default_rng(0).integers(6, size=(3000, 3))
    rows = [{f"{column}={code}": 1 for column, code in enumerate(row)} for row in codes]
    y = (codes[:, 0] < 3) == (codes[:, 1] < 2)
    model = SECoSClassifier()
    assert accuracy(model.test_then_train(rows, y), y, last=1000) > 0.98
    assert not next(iter(model.feature_relevances)).startswith("2=")
