import numpy as np
import pytest
from sklearn import metrics

from stream_ecos.learners.tasks import CLASSIFY, REGRESS
from stream_ecos.service.metrics.keys import BLOCK_ROWS, JUDGED_ROWS, KeyCounts, KeyScores


def add(table, task, keys, predictions, labels):
    return table.add(list(keys), task.errors(predictions, labels), list(labels))


def window(labelled):
    return slice(max(0, ((labelled - 1) // BLOCK_ROWS - 1) * BLOCK_ROWS), None)


@pytest.mark.parametrize("batch", [1, 37, 250, 1500])
def test_each_keys_scores_equal_scikit_learns_on_its_window_however_they_were_batched(batch):
    random = np.random.default_rng(batch)
    keys = np.array([b"a", b"b", b"c", None], object)[random.choice(4, 1500, p=[0.7, 0.2, 0.08, 0.02])]
    targets = 1e9 + random.normal(size=1500)
    guesses = targets + random.normal(size=1500) / 2
    names, called = (np.where(values > 1e9, "up", "down").astype(object) for values in (targets, guesses))
    classifier, regressor = KeyScores(CLASSIFY), KeyScores(REGRESS)
    for part in (slice(start, start + batch) for start in range(0, 1500, batch)):
        add(classifier, CLASSIFY, keys[part], called[part], names[part])
        add(regressor, REGRESS, keys[part], guesses[part], targets[part])
    for key in set(keys):
        own = np.flatnonzero(keys == key)
        last = own[window(len(own))]
        scores = classifier.summary(key) | regressor.summary(key)
        assert (scores["labelled"], scores["rows"]) == (len(own), len(last))
        assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(names[last], called[last]))
        repeated = np.append(False, names[own][1:] == names[own][:-1])[window(len(own))]
        assert scores["last_label"] == pytest.approx(repeated.mean())
        assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(targets[last], guesses[last]))
        assert scores["r2"] == pytest.approx(metrics.r2_score(targets[last], guesses[last]))


def test_a_key_with_random_labels_heads_keys_that_are_young_unlucky_or_in_larger_units():
    random, table = np.random.default_rng(0), KeyScores(REGRESS)
    add(table, REGRESS, [b"young"] * 3, [None, 1.0, 2.0], [1.0, 2.0, 1.0])
    for key, scale, noise in [(b"large", 1e6, 0.3), (b"random", 1, 1.1), (b"fine", 1, 0.1)]:
        targets = scale * random.normal(size=150)
        add(table, REGRESS, [key] * 150, targets + scale * noise * random.normal(size=150), targets)
    table.enrol([b"unlabelled"])
    worst = table.worst(10)
    assert [row["key"] for row in worst] == ["random", "large", "fine", "young", "unlabelled"]
    assert [row["bad"] for row in worst] == [True, False, False, False, False]
    assert (worst[-1]["mae"], table.counts(), table.worst(2, offset=1)) == (
        None,
        KeyCounts(5, 3, 1),
        worst[1:3],
    )


def test_a_key_whose_rare_class_is_missed_is_not_doing_badly():
    table = KeyScores(CLASSIFY)
    add(table, CLASSIFY, [b"rare"] * 100, [False] * 100, [False] * 99 + [True])
    add(table, CLASSIFY, [b"wrong"] * JUDGED_ROWS, [False] * JUDGED_ROWS, [True] * JUDGED_ROWS)
    assert [(row["key"], row["bad"]) for row in table.worst(2)] == [("wrong", True), ("rare", False)]


def test_a_wild_target_leaves_no_trace_once_its_block_has_passed():
    table, targets = KeyScores(REGRESS), np.sin(np.arange(3 * BLOCK_ROWS))
    add(table, REGRESS, [b"k"], [0.0], [1e300])
    assert table.summary(b"k")["rmse"] is None
    for target in targets[1:]:
        add(table, REGRESS, [b"k"], [target / 2], [target])
    last = targets[BLOCK_ROWS:]
    assert table.summary(b"k")["r2"] == pytest.approx(metrics.r2_score(last, last / 2))


def test_packed_scores_carry_on_as_if_unbroken_and_forgotten_keys_go():
    keys, labels = [b"a", b"\xff", b"c"] * 90, list("xyyxx") * 54
    unbroken, restored = KeyScores(CLASSIFY), KeyScores(CLASSIFY)
    add(unbroken, CLASSIFY, keys, ["x"] * 270, labels)
    restored.restore([b"old", *keys[:3]], [b"", *unbroken.pack(keys[:3])])
    assert restored.summary(b"old")["labelled"] == 0
    restored.forget([b"old", b"unknown"])
    for table in (unbroken, restored):
        add(table, CLASSIFY, keys, ["y"] * 270, labels)
    assert all(restored.summary(key) == unbroken.summary(key) for key in keys[:3])
    assert (restored.counts().total, restored.summary(b"\xff")["query"]) == (3, "%FF")
