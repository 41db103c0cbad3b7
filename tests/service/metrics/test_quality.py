import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from stream_ecos.learners.contract import Answers
from stream_ecos.service.metrics.quality import LEAST_PROBABILITY, MAX_CLASSES, WINDOW_ROWS, Scorer

CLASSES = ["a", "b", "c"]


def stream(n):
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 1, 1], n)
    labels = [CLASSES[random.choice(3, p=p)] for p in probabilities]
    return [CLASSES[i] for i in probabilities.argmax(axis=1)], probabilities, labels


def scored(predictions, labels, regression=False):
    scorer = Scorer(regression)
    scorer.add(None, predictions, labels, None)
    return scorer.quality()


@pytest.mark.parametrize("batch", [1, 7, 1500, 5000])
def test_scores_equal_scikit_learns_on_the_last_rows_however_they_were_batched(batch):
    predictions, probabilities, labels = stream(5000)
    scorer = Scorer(regression=False)
    for start in range(0, 5000, batch):
        part = slice(start, start + batch)
        answers = Answers(predictions[part], probabilities[part], CLASSES)
        scorer.add(None, answers.predictions, labels[part], answers)
    quality, last = scorer.quality(), slice(-WINDOW_ROWS, None)
    pair = labels[last], predictions[last]
    assert quality.accuracy == pytest.approx(metrics.accuracy_score(*pair))
    assert quality.kappa == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert quality.log_loss == pytest.approx(metrics.log_loss(labels[last], probabilities[last]))
    recalls = {score.label: score.recall for score in quality.classes}
    assert [recalls[name] for name in CLASSES] == pytest.approx(metrics.recall_score(*pair, average=None))
    assert quality.last_label == pytest.approx(metrics.accuracy_score(labels[last], labels[:-1][last]))
    assert quality.majority == max(map(labels[last].count, CLASSES)) / WINDOW_ROWS
    assert scorer.correct / scorer.scored == pytest.approx(metrics.accuracy_score(labels, predictions))


def test_a_regressors_errors_equal_scikit_learns():
    labels, noise = np.random.default_rng(0).normal(size=(2, 300))
    predictions = labels + noise / 3
    quality = scored(predictions.tolist(), labels.tolist(), regression=True)
    assert quality.mae == pytest.approx(metrics.mean_absolute_error(labels, predictions))
    assert quality.rmse == pytest.approx(metrics.root_mean_squared_error(labels, predictions))
    assert quality.r2 == pytest.approx(metrics.r2_score(labels, predictions))
    assert quality.last_label_mae == pytest.approx(abs(np.diff(labels)).mean())
    assert quality.accuracy is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1))
def test_a_regressors_errors_are_finite_or_absent(pairs):
    quality = scored(*zip(*pairs, strict=True), regression=True)
    assert all(x is None or np.isfinite(x) for x in (quality.mae, quality.rmse, quality.r2))


def test_only_null_means_unlabelled():
    scorer = Scorer(regression=False)
    answers = Answers([0, 1, 1], np.array([[0.5, 0.5], [0, 1], [0, 1]]), [0, 1])
    scorer.add(None, answers.predictions, [0, None, 0], answers)
    scorer.add(None, answers.predictions, [None] * 3, answers)
    quality = scorer.quality()
    assert (quality.rows, quality.accuracy) == (2, 0.5)
    assert quality.log_loss == pytest.approx(-np.log([0.5, LEAST_PROBABILITY]).mean())


def test_no_answer_is_a_wrong_answer():
    assert scored([None, "a"], ["a", "a"]).accuracy == 0.5


def test_the_last_label_baseline_follows_each_key_apart():
    scorer = Scorer(regression=False)
    for key, label in [(b"x", "a"), (b"y", "b")] * 5:
        scorer.add(key, [None], [label], None)
    assert scorer.quality().last_label == 0.8


def test_classes_past_the_cap_share_one_recall():
    classes = scored(list(range(1000)), list(range(1000))).classes
    assert len(classes) == MAX_CLASSES + 1
    assert (classes[-1].label, classes[-1].rows, classes[-1].recall) == ("other", 1000 - MAX_CLASSES, 1)


def test_class_numbers_follow_the_models_order():
    scorer = Scorer(regression=False)
    scorer.add(None, ["c"], ["c"], Answers(["c"], np.array([[0, 0, 1.0]]), CLASSES))
    assert [(score.number, score.label) for score in scorer.quality().classes] == [(2, "c")]
