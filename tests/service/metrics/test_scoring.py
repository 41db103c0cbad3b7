import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers
from stream_ecos.learners.tasks import CLASSIFY, DETECT, LEAST_PROBABILITY, REGRESS
from stream_ecos.service.metrics.scorecards import LONG_WINDOW_ROWS, MAX_CLASSES, WINDOW_ROWS
from stream_ecos.service.metrics.scoring import Flagged, Scorer

CLASSES = ["a", "b", "c"]
LAST, LONG = slice(-WINDOW_ROWS, None), slice(-LONG_WINDOW_ROWS, None)


def stream(n, classes, concentration):
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(concentration, n)
    drawn = (probabilities.cumsum(axis=1)[:, :-1] < random.random((n, 1))).sum(axis=1)
    answers = Answers([classes[i] for i in probabilities.argmax(axis=1)], probabilities, classes)
    return answers, [classes[i] for i in drawn]


def fed(answers, labels, batch, options=PLAIN):
    scorer = Scorer(CLASSIFY, lambda _: options)
    for part in (slice(start, start + batch) for start in range(0, len(labels), batch)):
        some = Answers(answers.predictions[part], answers.probabilities[part], answers.classes)
        scorer.add([None] * len(labels[part]), some, labels[part])
    return scorer


def scored(predictions, labels, task=CLASSIFY, keys=None):
    scorer = Scorer(task)
    scorer.add(
        keys or [None] * len(labels), Answers(list(predictions), np.empty((len(labels), 0)), []), labels
    )
    return scorer.quality()


@pytest.mark.parametrize("batch", [1, 7, 1500, 23_000])
def test_scores_equal_scikit_learns_on_the_last_rows_however_they_were_batched(batch):
    answers, labels = stream(23_000, CLASSES, [1, 1, 1])
    scorer = fed(answers, labels, batch)
    quality, pair = scorer.quality(), (labels[LAST], answers.predictions[LAST])
    assert quality.accuracy == pytest.approx(metrics.accuracy_score(*pair))
    assert quality.kappa == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert quality.log_loss == pytest.approx(metrics.log_loss(labels[LONG], answers.probabilities[LONG]))
    recalls = {score.label: score.recall for score in quality.classes}
    assert [recalls[name] for name in CLASSES] == pytest.approx(metrics.recall_score(*pair, average=None))
    assert quality.last_label == pytest.approx(metrics.accuracy_score(labels[LAST], labels[:-1][LAST]))
    assert quality.majority == max(map(labels[LAST].count, CLASSES)) / WINDOW_ROWS
    assert scorer.totals() == (23_000, metrics.accuracy_score(labels, answers.predictions, normalize=False))
    assert (quality.positive, quality.auc) == (None, None)


@pytest.mark.parametrize("options", [PLAIN, AnswerOptions("fraud"), AnswerOptions("fraud", 0.1)])
def test_a_rare_class_is_scored_over_the_long_window_whether_or_not_it_is_named(options):
    answers, labels = stream(23_000, ["fine", "fraud"], [2, 0.02])
    quality = fed(answers, labels, 900, options).quality()
    truth, given = np.array(labels[LONG]) == "fraud", answers.probabilities[LONG, 1]
    flagged = given >= (options.threshold or 0.5)
    assert (quality.positive, quality.positives) == ("fraud", truth.sum()) and truth.sum() > 150
    assert quality.auc == pytest.approx(metrics.roc_auc_score(truth, given))
    assert quality.average_precision == pytest.approx(metrics.average_precision_score(truth, given))
    assert quality.precision == pytest.approx(metrics.precision_score(truth, flagged))
    assert quality.recall == pytest.approx(metrics.recall_score(truth, flagged))
    assert quality.accuracy == pytest.approx((truth == flagged)[LAST].mean())


def test_a_regressors_errors_equal_scikit_learns_and_leave_out_null_answers():
    labels, noise = 1013 + np.random.default_rng(0).normal(size=(2, 300))
    predictions = labels + (noise - 1013) / 3
    quality = scored([None, *predictions[1:].tolist()], labels.tolist(), REGRESS)
    pair = labels[1:], predictions[1:]
    assert quality.mae == pytest.approx(metrics.mean_absolute_error(*pair))
    assert quality.rmse == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert quality.r2 == pytest.approx(metrics.r2_score(*pair))
    assert quality.last_label_mae == pytest.approx(abs(np.diff(labels)).mean())
    assert quality.accuracy is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1))
def test_a_regressors_errors_are_finite_or_absent(pairs):
    quality = scored(*zip(*pairs, strict=True), REGRESS)
    assert all(x is None or np.isfinite(x) for x in (quality.mae, quality.rmse, quality.r2))


def test_a_detectors_flags_are_counted_for_each_key_and_scored_where_labels_come():
    random, scorer = np.random.default_rng(0), Scorer(DETECT)
    keys, scores = [b"fine", b"faulty"] * 300, random.random(600)
    scores[401::2] **= 0.01
    flags, labels = (
        [None] * 100 + (scores[100:] > 0.99).tolist(),
        [i > 400 and i % 2 == 1 for i in range(600)],
    )
    scores[:100] = np.nan
    answers = Answers(flags, np.empty((600, 0)), [], extras={"score": scores})
    scorer.add(keys, answers, [None] * 600)
    scorer.add(keys, answers, labels, late=True)
    assert scorer.flagged() == Flagged(500, sum(flags[100:]), 500, np.mean(flags[100:]))
    quality, (worst, best) = scorer.quality(), scorer.key_scores.worst(2)
    assert quality.auc == pytest.approx(metrics.roc_auc_score(labels[100:], scores[100:]))
    assert quality.recall == pytest.approx(metrics.recall_score(labels[100:], flags[100:]))
    assert (worst["key"], worst["answered"], worst["bad"], best["bad"]) == ("faulty", 300, True, False)
    assert worst["anomaly_share"] == np.mean(flags[201::2])


def test_only_null_means_unlabelled():
    scorer = Scorer(CLASSIFY)
    answers = Answers([0, 1, 1], np.array([[0.5, 0.5], [0, 1], [0, 1]]), [0, 1])
    scorer.add([None] * 3, answers, [0, None, 0])
    scorer.add([b"new"] * 3, answers, [None] * 3)
    quality = scorer.quality()
    assert (quality.rows, quality.accuracy, scorer.key_scores.counts().total) == (2, 0.5, 2)
    assert quality.log_loss == pytest.approx(-np.log([0.5, LEAST_PROBABILITY]).mean())


def test_no_answer_is_a_wrong_answer():
    assert scored([None, "a"], ["a", "a"]).accuracy == 0.5


def test_the_last_label_baseline_follows_each_key_apart():
    assert scored([None] * 10, ["a", "b"] * 5, keys=[b"x", b"y"] * 5).last_label == 0.8


def test_classes_past_the_cap_share_one_recall_but_the_weakest_is_still_named():
    quality = scored([*range(999), 0], list(range(1000)))
    other = quality.classes[-1]
    assert len(quality.classes) == MAX_CLASSES + 1
    assert (other.label, other.rows, other.recall) == ("other", 936, 935 / 936)
    assert (quality.weakest[0].label, quality.weakest[0].recall, quality.class_count) == ("999", 0, 1000)


def test_class_numbers_follow_the_models_order():
    scorer = fed(Answers(["c"], np.array([[0, 0, 1.0]]), CLASSES), ["c"], 1)
    assert [(score.number, score.label) for score in scorer.quality().classes] == [(2, "c")]


def test_long_labels_that_differ_in_the_middle_stay_apart():
    labels = ["x" * 200 + middle + "x" * 200 for middle in "ab"]
    assert len({score.label for score in scored(labels, labels).weakest}) == 2
