import numpy as np
import pytest

from stream_ecos import GARBFStreamClassifier, SECoSClassifier, SelfOptimisingClassifier
from tests.synthetic import accuracy, as_dicts, blobs, row_loop, snapshot

JUNK = blobs(2000, seed=5)[0], [f"junk {i}" for i in range(2000)]


@pytest.mark.parametrize("make", [SECoSClassifier, lambda: GARBFStreamClassifier(refit_every=None)])
def test_junk_labels_take_little_room_and_give_it_back(make):
    model, spared = make(), make()
    for one in (model, spared):
        one.learn_many(*blobs(1000))
        one.learn_one(dict.fromkeys(range(6), 5.0), "seen once")
        one.learn_many(*blobs(1000, seed=1))
    model.learn_many(*JUNK)
    assert len(model.classes) < 60
    X, y = blobs(2000, seed=2)
    scores = [accuracy(one.test_then_train(X, y), y, last=1000) for one in (model, spared)]
    assert model.classes == spared.classes
    assert scores[0] > scores[1] - 0.01
    assert model.nbytes < 1.5 * spared.nbytes


def test_a_dropped_class_that_returns_is_kept():
    model = SECoSClassifier()
    model.learn_many(*blobs(1000))
    model.learn_many(JUNK[0][:200], JUNK[1][:200])
    assert "junk 0" not in model.classes
    model.learn_many(*JUNK)
    model.learn_many(*blobs(1000))
    assert set(model.classes) == {0, 1, 2, *JUNK[1][:200]}


@pytest.mark.parametrize("labels", [np.arange(1500), np.random.default_rng(0).integers(500, size=1500)])
def test_a_stream_that_really_has_many_classes_keeps_them_all(labels):
    model = SECoSClassifier()
    model.learn_many(blobs(1500)[0], labels)
    assert set(model.classes) == set(labels)


@pytest.mark.parametrize(
    "make", [SECoSClassifier, lambda: SelfOptimisingClassifier(population=4, generations=2)]
)
def test_batching_and_restarts_change_nothing_in_a_burst(make):
    X, y = blobs(2400)
    labels = [f"junk {i % 700}" if 300 < i < 1100 and i % 3 else label for i, label in enumerate(y.tolist())]
    by_row, batched, answers = make(), make(), []
    for start in range(0, 2400, 777):
        answers += batched.test_then_train(X[start : start + 777], labels[start : start + 777]).tolist()
        if isinstance(batched, SECoSClassifier):
            batched = SECoSClassifier.from_state(batched.to_state())
    assert answers == row_loop(by_row, as_dicts(X), labels)
    assert snapshot(batched) == snapshot(by_row)
