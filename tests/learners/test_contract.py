"""What every listed learner promises."""

import threading

import numpy as np
import pytest

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.catalogue import LEARNERS
from tests.synthetic import accuracy, as_dicts, blobs, row_loop, snapshot

X, Y = blobs(600, noise=0.4)
X = (X - X.min()) / np.ptp(X)
SUPERVISED = [name for name, kind in LEARNERS.items() if kind.task.supervised]
CLASSIFIERS = [name for name, kind in LEARNERS.items() if kind.task.has_classes]
every_learner = pytest.mark.parametrize("name", SUPERVISED)


def empty(name):
    return LEARNERS[name].make().for_tuner()


def labels_for(name):
    return (Y if name in CLASSIFIERS else Y / 2).tolist()


def trained(name):
    model = empty(name)
    model.learn(X, labels_for(name))
    return model


@every_learner
def test_there_is_no_answer_until_a_label_has_been_learned(name):
    model = empty(name)
    assert model.answer(X[:2]).predictions == [None, None]
    assert model.serve(X[:4], [None, 1, None, 1]).predictions == [None, None, 1, 1]


@every_learner
@pytest.mark.parametrize("options", [AnswerOptions(), AnswerOptions(novelty=True)])
def test_serving_one_row_at_a_time_equals_serving_the_batch(name, options):
    labels = [None if i % 7 == 0 else label for i, label in enumerate(labels_for(name)[:150])]
    weights = [(1.0, 3.0, 0.0, 0.5)[i % 4] for i in range(150)]
    one, batched = empty(name), empty(name)
    answers = batched.serve(X[:150], labels, weights, options)
    singly = [one.serve_one(*row, options) for row in zip(X, labels, weights, strict=False)]
    assert [answer[0] for answer in singly] == answers.predictions
    assert singly[-1] == answers.take([149]).first()
    assert snapshot(one) == snapshot(batched)


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name != "secos-paper"])
def test_heavier_rows_count_for_more(name):
    rng = np.random.default_rng(0)
    rows, labels = rng.random((3000, 2)), rng.integers(2, size=3000)
    model = empty(name)
    model.learn(rows, labels.tolist(), np.where(labels, 4.0, 1.0))
    assert model.answer(rows[:200]).probability_of([1] * 200).mean() > 0.65


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_forgotten_class_is_not_answered_until_it_is_learned_again(name):
    model = trained(name)
    assert (model.forget_class(1), model.forget_class(1)) == (True, False)
    model = type(model).from_state(model.to_state())
    predictions = np.array(model.answer(X).predictions)
    assert (1 in predictions, 1 in model.classes, model.n_learned) == (False, False, 600)
    assert accuracy(predictions[Y != 1], Y[Y != 1]) > 0.95
    model.learn(X, Y.tolist())
    assert accuracy(model.answer(X).predictions, Y) > 0.9
    for label in model.classes:
        model.forget_class(label)
    assert model.serve(X[:2], ["a", "a"]).predictions == [None, "a"]


@every_learner
def test_a_forgotten_feature_has_no_say(name):
    model, changed = trained(name), X.copy()
    changed[:, 2] = changed[::-1, 2]
    assert (model.forget_feature(2), model.forget_feature("other")) == (True, False)
    model = type(model).from_state(model.to_state())
    assert model.answer(changed).predictions == model.answer(X).predictions
    assert 2 not in model.feature_names
    model.learn(X, labels_for(name))
    assert 2 in model.feature_names


@pytest.mark.parametrize("name", [name for name in SUPERVISED if name != "secos-paper"])
def test_a_new_kind_restarts_only_its_field(name):
    model = trained(name)
    model.configure(kinds={0: "category", 1: "number"})
    assert (model.feature_kinds[0], model.feature_names) == ("category", [1, 2, 3, 4, 5])
    with pytest.raises(InputError, match="no parameter 'kind'"):
        model.configure(kind=None)


@every_learner
def test_a_clone_with_attributes_keeps_what_was_learned(name):
    model = trained(name)
    change = {"memory": 100, "window": 300} if name == "ga-rbf" else {"learning_rate_one": 0.1}
    twin = model.clone(change, include_attributes=True)
    assert twin.parameters == model.parameters | change
    assert twin.answer(X).predictions == model.answer(X).predictions
    twin.learn(X, labels_for(name))
    assert (twin.n_learned, model.n_learned) == (1200, 600)


@every_learner
def test_threads_may_predict_while_one_learns(name):
    rows = [x | {6 + i // 20: 0.5} for i, x in enumerate(as_dicts(X))]
    shared, alone, done, answered = empty(name), empty(name), threading.Event(), []

    def predict():
        while not done.is_set():
            answered.append((shared.predict_one(rows[-1]), shared.answer(rows[-5:])))

    readers = [threading.Thread(target=predict) for _ in range(3)]
    for reader in readers:
        reader.start()
    try:
        predictions = row_loop(shared, rows, labels_for(name))
    finally:
        done.set()
    for reader in readers:
        assert reader.join() is None
    assert answered
    assert predictions == row_loop(alone, rows, labels_for(name))
    assert snapshot(shared) == snapshot(alone)
