import pickle

import numpy as np
import pytest
from sklearn import metrics

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions, Answers, joined
from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.learners.tasks import CLASSIFY, REGRESS, usual_positive


def two_classes(p):
    predictions = ["yes" if one > 0.5 else "no" for one in p]
    return Answers(predictions, np.column_stack([1 - p, p]), ["no", "yes"])


@pytest.mark.parametrize("seed", range(5))
def test_a_classifiers_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0.1, 0.9, 300).round(1)
    truth = rng.random(300) < p
    labels = ["yes" if one else "no" for one in truth]
    outcomes = CLASSIFY.outcomes(two_classes(p), labels, AnswerOptions(positive="yes", threshold=0.3))
    assert CLASSIFY.scores(outcomes) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, p >= 0.3),
            "log_loss": metrics.log_loss(truth, p),
            "auc": metrics.roc_auc_score(truth, p),
            "average_precision": metrics.average_precision_score(truth, p),
            "precision": metrics.precision_score(truth, p >= 0.3),
            "recall": metrics.recall_score(truth, p >= 0.3),
        }
    )


def test_a_threshold_decides_the_published_prediction():
    empty = Answers([None], np.empty((1, 0)), [])
    answers = joined([empty, two_classes(np.array([0.25, 0.125]))])
    assert CLASSIFY.columns(answers, AnswerOptions(positive="yes", threshold=0.2, probabilities=1)) == {
        "prediction": [None, "yes", "no"],
        "confidence": [None, 0.25, 0.875],
        "probability": [None, 0.25, 0.125],
        "probabilities": [None, {"no": 0.75}, {"no": 0.875}],
    }


def test_a_regressor_is_not_scored_on_rows_that_it_did_not_answer():
    bounds = {"low": np.array([np.nan, 1000, 1000]), "high": np.array([np.nan, 1002, 1002])}
    answers = Answers([None, 1001.0, 1002.0], np.empty((3, 0)), [], extras=bounds)
    scores = REGRESS.scores(REGRESS.outcomes(answers, [1000.0, 1001.0, 1004.0]))
    assert scores == pytest.approx({"mae": 1, "rmse": 2**0.5, "r2": 1 - 2 / 2.25, "coverage": 0.5})
    assert REGRESS.columns(answers)["low"] == [None, 1000, 1000]


@pytest.mark.parametrize("task", [CLASSIFY, REGRESS])
def test_no_rows_define_no_score(task):
    assert task.scores(np.zeros(0, task.outcome)) == dict.fromkeys(task.score_names)
    assert pickle.loads(pickle.dumps(task)) is task


@pytest.mark.parametrize("task", [CLASSIFY, REGRESS])
@pytest.mark.parametrize("value", [[1], {}, float("inf"), 10**400, "x" * 2000, "\ud800"])
def test_what_cannot_be_a_label_is_refused(task, value):
    with pytest.raises(InputError, match="the label is"):
        task.read_label(value)


def test_the_positive_class_is_true_or_the_rarer():
    assert usual_positive([True, True, False]) is True
    assert usual_positive(["ok", "fraud", "ok", None]) == "fraud"
    assert usual_positive("abc") is None


@pytest.mark.parametrize("kind", LEARNERS.values(), ids=LEARNERS)
def test_each_listed_learner_is_made_from_its_defaults(kind):
    assert kind.make(**kind.defaults).parameters.items() >= kind.defaults.items()
