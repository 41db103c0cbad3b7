"""Every way of passing the same rows gives the same answers and the same model, bit for bit."""

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ecos import SECoSClassifier, SECoSRegressor
from tests.synthetic import as_dicts, blobs, row_loop, snapshot

MODELS = [
    lambda: SECoSClassifier(max_nodes=70),
    lambda: SECoSClassifier(max_nodes=5, aggregation_distance=0.3, aggregation_difference=0.5),
    lambda: SECoSRegressor(max_nodes=70),
]
values = st.one_of(
    st.floats(),
    st.floats(-3, 3),
    st.integers(-2, 2),
    st.none(),
    st.booleans(),
    st.sampled_from(["x", "y", ""]),
)
streams = st.lists(
    st.tuples(st.dictionaries(st.sampled_from("abcde"), values), st.sampled_from([0, 1, 2, 1e200, None])),
    max_size=60,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(streams, st.sampled_from(MODELS), st.lists(st.integers(0, 60), max_size=4))
def test_any_batching_key_order_and_restart_equals_the_row_loop(stream, make, cuts):
    rows, labels = [x for x, _ in stream], [y for _, y in stream]
    by_row, batched, answers = make(), make(), []
    expected = row_loop(by_row, rows, labels)
    for start, stop in itertools.pairwise([0, *sorted(cuts), 60]):
        reversed_keys = [dict(reversed(x.items())) for x in rows[start:stop]]
        answers += batched.test_then_train(reversed_keys, labels[start:stop]).tolist()
        batched = type(batched).from_state(batched.to_state())
    assert answers == expected
    assert snapshot(batched) == snapshot(by_row)
    assert all(answer is None or math.isfinite(answer) for answer in answers)


@pytest.mark.parametrize("make", [*MODELS, SECoSClassifier.paper])
def test_a_long_array_equals_the_row_loop_across_copies_and_pickles(make):
    X, y = blobs(3000, features=20, classes=18)
    X[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
    by_row, batched, answers = make(), make(), []
    for part in np.array_split(np.arange(len(y)), 7):
        answers += batched.test_then_train(np.asfortranarray(X[part]), y[part]).tolist()
        batched = pickle.loads(pickle.dumps(batched)).copy()
    assert answers == row_loop(by_row, as_dicts(X), y.tolist())
    assert snapshot(batched) == snapshot(by_row)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_gaps_and_text_equal_the_row_loop(library):
    X, y = blobs(400)
    rows = [
        {
            "z": a,
            "count": None if b > 1 else round(b * 9),
            "flag": c > 0,
            "text": None if d > 1 else "ab"[d > 0],
        }
        for a, b, c, d, *_ in X.tolist()
    ]
    labels = [None if i % 9 == 0 else "xyz"[label] for i, label in enumerate(y)]
    frame, by_row, batched = library.DataFrame(rows), SECoSClassifier(), SECoSClassifier()
    assert batched.test_then_train(frame, library.Series(labels)).tolist() == row_loop(by_row, rows, labels)
    assert snapshot(batched) == snapshot(by_row)

    reordered = frame[list(frame.columns)[::-1]]
    predictions, probabilities = batched.predict_many(reordered), batched.predict_proba_many(reordered)
    assert isinstance(predictions, library.Series)
    assert predictions.to_list() == [by_row.predict_one(x) for x in rows]
    assert probabilities["y"].to_list() == [by_row.predict_proba_one(x)["y"] for x in rows]


def test_answers_keep_a_pandas_index():
    X, y = blobs(10)
    frame, model = pd.DataFrame(X, index=list("abcdefghij")), SECoSClassifier()
    model.learn_many(frame, y)
    assert model.predict_many(frame).index.equals(frame.index)
    assert model.predict_proba_many(frame).index.equals(frame.index)


def test_threads_may_predict_at_once():
    X, y = blobs(2000)
    model = SECoSClassifier()
    model.learn_many(X, y)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict_one, as_dicts(X))) == model.predict_many(X).tolist()


def test_serving_single_rows_equals_serving_a_batch():
    X, y = blobs(300)
    labels = [None if i % 7 == 3 else label for i, label in enumerate(y.tolist())]
    singly, batched = SECoSClassifier(), SECoSClassifier()
    expected = batched.serve(X, labels)
    for i in range(len(y)):
        answers = singly.serve(X[i : i + 1], labels[i : i + 1])
        assert answers.predictions == expected.predictions[i : i + 1]
        assert answers.probabilities.shape == (1, len(answers.classes))
        assert answers.probabilities[0].tolist() == expected.probabilities[i, : len(answers.classes)].tolist()
    assert snapshot(singly) == snapshot(batched)
