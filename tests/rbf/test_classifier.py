import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine, make_moons
from sklearn.utils.estimator_checks import check_estimator

from stream_ecos import GARBFClassifier
from stream_ecos.errors import InputError
from stream_ecos.rbf.baselines import NAPClassifier, RBFClassifier

X, Y = load_wine(return_X_y=True)


def fitted(X, y, **settings):
    return GARBFClassifier(random_state=0, **settings).fit(X, y)


def held_out(X, y=Y):
    return fitted(X[::2], y[::2]).score(X[1::2], y[1::2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model", [GARBFClassifier(), RBFClassifier(learn_distance=False), NAPClassifier()], ids=repr
)
def test_passes_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("folds", [1, 5])
def test_learns_iris_with_a_few_centroids_a_class(folds):
    rows, labels = load_iris(return_X_y=True)
    model = fitted(rows[::2], labels[::2], folds=folds)
    assert model.score(rows[1::2], labels[1::2]) > 0.92
    assert np.bincount(model.centroid_labels_).max() <= 5


def test_evolution_finds_the_centroids_that_a_curved_class_needs():
    rows, labels = make_moons(1000, noise=0.1, random_state=0)
    assert held_out(rows, labels) > 0.98
    assert RBFClassifier(1, random_state=0).fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) < 0.9


def test_a_seed_gives_one_model_on_any_number_of_threads():
    rows, labels = load_digits(return_X_y=True)
    one, two = (fitted(rows[:400], labels[:400], generations=3, threads=threads) for threads in (1, 2))
    assert one.history_ == two.history_
    assert (one.predict_proba(rows) == two.predict_proba(rows)).all()


def test_units_make_no_difference():
    other = X * np.logspace(-200, 200, X.shape[1])
    other[:, 6] += 1.7e9
    assert held_out(other) == pytest.approx(held_out(X), abs=0.03)
    assert held_out(other) > 0.93


@pytest.mark.filterwarnings("error")
def test_irrelevant_constant_missing_and_wild_values_cost_little():
    generator = np.random.default_rng(0)
    rows = np.column_stack([X, generator.normal(size=(len(X), 8)), np.ones(len(X)), np.full(len(X), np.nan)])
    rows[generator.random(rows.shape) < 0.03] = np.nan
    rows[0, 0], rows[2, 6], rows[4, 9], rows[6, 12] = 1e30, np.inf, -1.7e308, 1e200
    assert held_out(rows) > 0.9
    importances = fitted(rows, Y).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[13:].sum() < 0.2


def test_without_the_learned_distance_the_largest_unit_decides():
    model = RBFClassifier(learn_distance=False, random_state=0).fit(X, Y)
    assert model.feature_importances_ == pytest.approx(X.var(axis=0) / X.var(axis=0).sum(), abs=1e-4)


def test_a_table_too_wide_to_decorrelate_is_learned():
    labels = np.arange(80) % 2
    assert (
        held_out(np.random.default_rng(0).normal(size=(80, 300)) + np.sort(labels)[:, None], np.sort(labels))
        == 1
    )


@pytest.mark.parametrize("kind", [GARBFClassifier, NAPClassifier])
def test_a_row_of_missing_values_gets_the_class_prior(kind):
    probabilities = kind(random_state=0).fit(X, Y).predict_proba(np.full((1, 13), np.nan))
    assert probabilities[0] == pytest.approx(np.bincount(Y) / len(Y))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        pytest.param([[0], [0.1], [0.2], [0.3], [9]], "aaaab", id="a class of one row"),
        pytest.param([[0, 1], [5, 2]], "ab", id="only classes of one row"),
        pytest.param([[0, 0]] * 20 + [[1, 1]] * 20, "a" * 20 + "b" * 20, id="duplicate rows"),
        pytest.param([[0], [1], [2], [3]], "aaaa", id="a single class"),
        pytest.param([[4, 2]], "a", id="a single row"),
    ],
)
def test_degenerate_tables_are_learned(rows, labels, folds):
    assert "".join(fitted(rows, list(labels), folds=folds).predict(rows)) == labels


def test_identical_rows_of_two_classes_get_their_frequencies():
    model = fitted(np.ones((100, 3)), [0] * 75 + [1] * 25)
    assert model.predict_proba(np.ones((1, 3)))[0] == pytest.approx([0.75, 0.25])


def test_centroids_are_in_the_users_units():
    model = fitted(X, Y, max_centroids=1)
    np.testing.assert_allclose(model.centroids_, [X[c == Y].mean(axis=0) for c in range(3)], rtol=1e-4)


@pytest.mark.parametrize("setting", [{"population": 3}, {"folds": 0}, {"patience": 1.5}, {"threads": -1}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fitted(X, Y, **setting)


@pytest.mark.parametrize("named", [False, True])
def test_a_secos_started_from_the_centroids_classifies_before_it_has_learned(named):
    rows, labels = load_iris(return_X_y=True, as_frame=named)
    labels = np.array(["a", "b", "c"])[labels]
    model = fitted(rows, labels)
    secos = model.to_secos(max_nodes=64)
    assert secos.n_nodes == len(model.centroids_)
    predictions = [secos.predict_one(row) for row in pd.DataFrame(rows).to_dict("records")]
    assert (predictions == labels).mean() > 0.85
