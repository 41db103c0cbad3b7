"""Ids, words, times, heavy tails and late labels."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from stream_ecos import SECoSClassifier, SECoSRegressor
from stream_ecos.errors import InputError
from stream_ecos.secos import growth
from tests.synthetic import accuracy, blobs, rings, row_loop, snapshot


def coin(odds, rng):
    return rng.random(len(odds)) < 1 / (1 + np.exp(-odds))


def payments(rows, seed=0):
    """The odds depend on the shop, the hour and the logarithm of the amount."""
    rng = np.random.default_rng(seed)
    shops, sizes, minutes = rng.integers(200, size=rows), rng.normal(size=rows), np.arange(rows) * 7
    odds = np.random.default_rng(9).normal(size=200)[shops] + sizes + 2 * (minutes % 1440 < 360) - 1
    frame = pd.DataFrame(
        {
            "shop": [f"shop{shop}" for shop in shops],
            "amount": np.exp(3 * sizes),
            "sent": (pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min")).map(
                datetime.datetime.isoformat
            ),
            "note": [
                f"paid by {word} today" for word in rng.choice(["card", "bank transfer", "phone"], rows)
            ],
        }
    )
    return frame, coin(odds, rng), odds


def served(model, X, y, batch):
    """The probability of True for each row, with a batch answered before it is learned."""
    chances = np.full(len(y), 0.5)
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        if len(model.classes) == 2:
            chances[rows] = np.asarray(model.predict_proba_many(X[rows]))[:, model.classes.index(True)]
        model.learn_many(X[rows], y[rows])
    return chances


def test_raw_events_are_learned_nearly_as_well_as_their_true_odds_allow():
    X, y, odds = payments(20_000)
    chances = served(SECoSClassifier(label_delay=100), X, y, 100)
    assert log_loss(y[10_000:], chances[10_000:]) < 1.06 * log_loss(
        y[10_000:], 1 / (1 + np.exp(-odds[10_000:]))
    )


def test_text_alone_is_enough():
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=2000)
    rows = [{"text": f"w{rng.integers(500)} about topic{label} and w{rng.integers(500)}"} for label in y]
    assert accuracy(SECoSClassifier().test_then_train(rows, y), y, last=1000) > 0.97


def test_with_late_labels_neighbours_in_time_are_not_trusted():
    """Rows come in runs of near copies with a random label, which is only known once the run is over."""
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(600, 4)), 20, axis=0), np.repeat(rng.random(600) < 0.5, 20)
    X += rng.normal(0, 0.01, X.shape)
    told, untold = (served(SECoSClassifier(label_delay=delay), X, y, 100)[6000:] for delay in (100, 0))
    assert np.maximum(told, 1 - told).mean() < 0.6 < 0.7 < np.maximum(untold, 1 - untold).mean()


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("kind", [SECoSClassifier, SECoSRegressor])
def test_any_batching_of_events_gives_the_same_model(kind, delay):
    X, y, _ = payments(1200)
    X.loc[np.random.default_rng(0).random(len(X)) < 0.1, "amount"] = np.nan
    whole, looped = kind(label_delay=delay), kind(label_delay=delay)
    answers = whole.test_then_train(X, y * 1)
    assert row_loop(looped, X.to_dict("records"), (y * 1).tolist()) == answers.tolist()
    assert snapshot(whole) == snapshot(looped)
    reopened = kind.from_state(whole.to_state())
    for model in (whole, reopened):
        model.learn_many(X, y * 1)
    assert snapshot(whole) == snapshot(reopened)


def test_ever_new_words_take_bounded_memory_and_leave_the_useful_ones(monkeypatch):
    monkeypatch.setattr(growth, "TERM_BYTES", 100_000)
    model, sizes = SECoSClassifier(kinds={"text": "text"}), set()
    for block in range(4):
        y = np.random.default_rng(block).integers(2, size=3000)
        rows = [
            {"text": f"{'good' if label else 'bad'} a{block}x{i} b{block}x{i}"} for i, label in enumerate(y)
        ]
        assert accuracy(model.test_then_train(rows, y), y, last=2000) > 0.99
        sizes.add(model.network.nbytes)
    assert len(sizes) == 1
    assert sizes.pop() < 120_000


@pytest.mark.parametrize("wrong", ["random", "flipped"])
def test_a_spell_of_wrong_labels_does_no_lasting_harm(wrong):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(14_000, 6))
    y = coin(X[:, 0] + X[:, 1] * X[:, 2] - 3, rng)
    spoiled = y.copy()
    spoiled[7500:8000] = rng.random(500) < 0.5 if wrong == "random" else ~y[7500:8000]
    scores = []
    for labels in (y, spoiled):
        model = SECoSClassifier()
        model.learn_many(X[:10_000], labels[:10_000])
        scores.append(
            roc_auc_score(y[10_000:], model.predict_proba_many(X[10_000:])[:, model.classes.index(True)])
        )
    assert scores[1] > scores[0] - 0.03 > 0.7


X, Y = rings(9000)


def accuracy_after(rows, start):
    return accuracy(SECoSClassifier().test_then_train(rows, Y)[start : start + 1000], Y[start : start + 1000])


@pytest.mark.parametrize("start", [20, 4000])
@pytest.mark.parametrize("burst", [[2147483647] * 20, [65535] * 10, np.logspace(3, 12, 30)])
def test_a_burst_of_wild_values_does_no_lasting_harm(burst, start):
    spoiled = X.copy()
    spoiled[start : start + len(burst), 0] = burst
    assert accuracy_after(spoiled, 4100) > accuracy_after(X, 4100) - 0.015


@pytest.mark.parametrize("start", [0, 3000])
def test_a_sentinel_counts_as_missing(start):
    gaps = (np.random.default_rng(1).random(X.shape) < 0.05) & (np.arange(len(X))[:, None] >= start)
    marked, missing = (accuracy_after(np.where(gaps, blank, X), 8000) for blank in (-9999, np.nan))
    assert marked > missing - 0.015 > 0.85


@pytest.mark.parametrize("start", [20, 4000])
def test_a_burst_of_wild_targets_does_no_lasting_harm(start):
    targets = X[:, 0] ** 2 + X[:, 1]
    spoiled = targets.copy()
    spoiled[start : start + 20] = 2147483647
    clean, hurt = (
        np.abs(SECoSRegressor().test_then_train(X, y) - targets)[4020:].mean() for y in (targets, spoiled)
    )
    assert hurt < 1.3 * clean


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (0.001, 0), (1, 273)])
def test_a_lasting_change_of_units_is_followed_logged_and_counted(scale, shift, caplog):
    changed, model = X.copy(), SECoSClassifier()
    changed[4000:, 0] = X[4000:, 0] * scale + shift
    answers = model.test_then_train(changed, Y)
    assert accuracy(answers[4400:5400], Y[4400:5400]) > 0.87
    assert model.unit_changes == 1
    assert "Field 0 has changed its units" in caplog.text


def test_a_class_that_lies_far_from_the_first_is_not_taken_for_new_units():
    rows, labels = (
        np.vstack([X[:500], X[500:1000] + np.array([100, 0, 0, 0])]),
        np.repeat(["near", "far"], 500),
    )
    model = SECoSClassifier()
    model.learn_many(rows, labels)
    assert accuracy(model.predict_many(rows), labels) > 0.99


def test_a_far_value_that_recurs_can_mark_a_class():
    rare = np.random.default_rng(0).random(len(X)) < 0.02
    answers = SECoSClassifier().test_then_train(np.where(rare, 250.0, X[:, 0])[:, None], rare)
    assert accuracy(answers[rare], rare[rare]) > 0.95


def test_a_target_that_changes_its_units_is_followed():
    targets = (X[:, 0] ** 2 + X[:, 1]) * np.where(np.arange(len(X)) < 4000, 1, 1e4)
    errors = np.abs(SECoSRegressor().test_then_train(X, targets) - targets)
    assert errors[4500:].mean() < 0.1 * targets[4500:].std()


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_keep_their_coverage_when_the_noise_grows(coverage):
    noise = np.random.default_rng(0).normal(size=len(X)) * np.where(np.arange(len(X)) < 5000, 0.1, 0.5)
    targets, model, inside = X[:, 0] + noise * (1.2 + X[:, 1]), SECoSRegressor(label_delay=50), []
    assert model.predict_interval_one({0: 0.0}) == (-np.inf, np.inf)
    for start in range(0, len(X), 50):
        rows = slice(start, start + 50)
        low, high = model.predict_interval_many(X[rows], coverage)
        assert model.predict_interval_one(dict(enumerate(X[start])), coverage) == (low[0], high[0])
        inside += ((low <= targets[rows]) & (targets[rows] <= high)).tolist()
        model.learn_many(X[rows], targets[rows])
    assert np.mean(inside[500:5000]) == pytest.approx(coverage, abs=0.03)
    assert np.mean(inside[5500:]) == pytest.approx(coverage, abs=0.03)
    quiet, noisy = (np.subtract(*model.predict_interval_one({0: 0, 1: b, 2: 0, 3: 0})) for b in (-0.9, 0.9))
    assert noisy < 1.3 * quiet < 0
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_interval_one({0: 0.0}, coverage=90)


def test_the_parts_of_an_explanation_add_up_to_the_answer():
    rows, y, odds = payments(2000)
    classifier, regressor, x = SECoSClassifier(), SECoSRegressor(), rows.iloc[-1].to_dict()
    classifier.learn_many(rows, y)
    regressor.learn_many(rows, odds)
    report, chances = classifier.explain_one(x), classifier.predict_proba_one(x)
    effects = {part["part"]: part["effect"] for part in report["parts"]}
    assert effects.keys() == {"nodes", "wide", "hidden", "prior"}
    assert report["probability"] == pytest.approx(chances[report["prediction"]])
    assert sum(effects.values()) == pytest.approx(
        np.log(report["probability"] / chances[report["runner_up"]]), abs=1e-3
    )
    report = regressor.explain_one(x)
    assert sum(part["effect"] for part in report["parts"]) == pytest.approx(report["prediction"])
    assert {feature["feature"] for feature in report["features"]} >= {"shop", "amount", "sent"}


def test_eviction_takes_contradicted_nodes_before_those_that_are_merely_idle():
    model, (later, classes) = SECoSClassifier(max_nodes=512), blobs(4000, features=4, classes=2, noise=1.5)
    model.learn_many(X[:3000], Y[:3000])
    model.learn_many(later + 6, classes)
    assert model.counters["evicted"] > 6 * 512
    assert np.mean(model.node_table()["age"] > 4000) > 0.25
