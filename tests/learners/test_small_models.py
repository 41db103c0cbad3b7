"""Copies of one empty model share the work of their first rows, and must still end as each would alone."""

import numpy as np
import pytest

from stream_ecos.errors import InputError
from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.secos import growth
from stream_ecos.storage.archive import pack

FIRST_ROWS = [
    {"a": 1.0, "b": 2.0},
    {"a": None, "b": 2.0},
    {"a": "red", "b": 2.0},
    {"a": "2030-01-31T08:00:00", "b": 2.0},
    {"b": 2.0, "a": 1.0, "c": "some words to read"},
]


@pytest.mark.parametrize("learner", ["secos", "secos-regressor", "ga-rbf"])
def test_a_copy_that_is_served_row_by_row_equals_a_new_model_that_is_served_a_batch(learner, monkeypatch):
    kind, random = LEARNERS[learner], np.random.default_rng(0)
    empty = kind.make()
    for first in FIRST_ROWS * 2:
        rows = [first] + [first | {"b": value} for value in random.normal(size=60).tolist()]
        labels, copy = random.integers(5, size=len(rows)).tolist(), empty.copy()
        singles = [copy.serve_one(row, label) for row, label in zip(rows, labels, strict=True)]
        with monkeypatch.context() as unshared:
            unshared.setattr(growth, "_FIRST_ROOMS", {})
            answers = (alone := kind.make()).serve(rows, labels)
        assert [prediction for prediction, *_ in singles] == answers.predictions
        for (_, classes, shares, _), expected in zip(singles, answers.probabilities.tolist(), strict=True):
            assert shares == expected[: len(classes)]
        assert pack(copy.to_state()) == pack(alone.to_state())


def test_a_refused_row_brings_no_class():
    model = LEARNERS["secos"].make()
    with pytest.raises(InputError):
        model.serve_one({"a": object()}, "new")
    assert model.classes == []
