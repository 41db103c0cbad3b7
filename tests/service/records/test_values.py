"""Values that people really send, from a record's bytes through to the answers."""

import json
import logging
import math
import random

import pytest

from stream_ecos import SECoSClassifier, save
from tests.service.samples import Bench

FLAT = {"records__layout": "flat"}


def orders(count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        amount, km = round(rng.uniform(0, 500), 2), round(rng.uniform(0, 50), 1)
        yield {"amount": amount, "km": km, "label": "bad" if amount + 4 * km > 350 else "good"}


def accuracy(bench, rows):
    """Feed the rows, and score the answers to their second half."""
    half = len(rows) // 2
    pairs = zip(bench.feed(rows).predictions[-half:], rows[-half:], strict=True)
    return sum(prediction == row["label"] for prediction, row in pairs) / half


def answers(folder, rows, **settings):
    return Bench(folder, **FLAT | settings).feed(rows).answers


def test_a_time_as_text_is_a_time(tmp_path):
    rng = random.Random(0)
    days = [(rng.randint(1, 12), rng.randint(1, 28)) for _ in range(400)]
    rows = [
        {"since": f"2026-{m:02}-{d:02}T10:{d:02}:00Z", "label": "old" if m <= 6 else "new"} for m, d in days
    ]
    bench = Bench(tmp_path, **FLAT)
    assert accuracy(bench, rows) > 0.9
    assert bench.model().feature_kinds == {"since": "time"}


def test_numbers_in_quotes_and_words_for_missing_are_read_as_numbers_and_gaps(tmp_path):
    rows = [row | {"km": None} if 100 <= i < 120 else row for i, row in enumerate(orders(300))]
    spelt = [
        row | {"amount": str(row["amount"]), "km": "N/A" if row["km"] is None else row["km"]} for row in rows
    ]
    assert answers(tmp_path / "spelt", spelt) == answers(tmp_path / "clean", rows)


def test_nan_among_text_labels_is_no_label(tmp_path):
    bench = Bench(tmp_path, **FLAT).feed([*orders(10), {"amount": 1, "label": math.nan}])
    assert (bench.outcomes, sorted(bench.model().classes)) == (
        {"learned": 10, "predicted": 1},
        ["bad", "good"],
    )


def test_a_kind_comes_with_the_settings_or_with_the_base_model(tmp_path):
    rows = [{"store": 100 + i % 20, "label": "ab"[i % 2]} for i in range(200)]
    told = Bench(tmp_path / "told", records__kinds={"store": "category"}, **FLAT).feed(rows)
    assert told.model().feature_kinds == {"store": "category"}
    base = SECoSClassifier(kinds={"store": "category"})
    base.learn_many([{"store": str(row["store"])} for row in rows], [row["label"] for row in rows])
    save(base, tmp_path / "base.secos")
    based = Bench(tmp_path / "based", model__base=str(tmp_path / "base.secos"), **FLAT).feed(rows[:20])
    assert based.predictions == [row["label"] for row in rows[:20]]


def test_objects_and_vectors_are_flattened_and_a_list_of_words_is_a_set(tmp_path):
    rows = list(orders(200))
    nested = [
        {
            "features": {"order": {"amount": r["amount"]}, "pos": [r["km"], 1], "tags": ["b", "a"]},
            "label": r["label"],
        }
        for r in rows
    ]
    flat = [
        {
            "order.amount": r["amount"],
            "pos.0": r["km"],
            "pos.1": 1,
            "tags": ["a", "b", "a"],
            "label": r["label"],
        }
        for r in rows
    ]
    bench = Bench(tmp_path / "nested").feed(nested)
    assert bench.answers == answers(tmp_path / "flat", flat)
    assert bench.model().feature_kinds == dict.fromkeys(["order.amount", "pos.0", "pos.1"], "number") | {
        "tags": "text"
    }


def test_an_array_of_records_is_answered_as_its_records_would_be(tmp_path):
    rows = list(orders(100))
    bench = Bench(tmp_path / "arrays", **FLAT).feed([rows[i : i + 10] for i in range(0, 100, 10)])
    predictions = [each for answer in bench.answers for each in json.loads(answer)["predictions"]]
    assert predictions == Bench(tmp_path / "singles", **FLAT).feed(rows).predictions


def test_a_name_past_the_cap_is_left_out_and_the_row_is_learned(tmp_path):
    rows = list(orders(200))
    wider = rows[:50] + [row | {"extra": i} for i, row in enumerate(rows[50:])]
    bench = Bench(tmp_path / "wider", records__max_features=2, **FLAT).feed(wider)
    assert (bench.outcomes, bench.answers) == ({"learned": 200}, answers(tmp_path / "clean", rows))
    assert bench.model().reading.counts["names_over_limit"] == 150


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (lambda i: {"AMOUNT": i}, "is 'AMOUNT' meant to be 'amount'"),
        (
            lambda i: {"amount": i, "blob": f"{i * 2654435761**5:x}==", "label": "good"},
            "'blob' hardly ever repeats",
        ),
    ],
)
def test_a_field_that_cannot_help_is_named_in_the_log(tmp_path, caplog, row, words):
    with caplog.at_level(logging.WARNING):
        Bench(tmp_path, **FLAT).feed([*orders(50), *map(row, range(1, 3000))])
    assert words in caplog.text


@pytest.mark.parametrize(
    "burst",
    [
        [{"amount": "error", "km": "error", "label": "good"}] * 8,
        [{"amount": 2147483647, "km": 3, "label": "good"}] * 20,
        [{f"junk{i}": i for i in range(4000)} | {"amount": 3, "label": "good"}],
        [{"id": i, "label": f"junk{i}"} for i in range(2100)],
    ],
    ids=["words", "sentinels", "names", "late labels"],
)
def test_a_burst_does_no_harm_and_leaves_room_for_what_is_new(tmp_path, burst):
    bench = Bench(tmp_path, records__max_features=64, **FLAT).feed([*orders(1000), *burst])
    assert accuracy(bench, list(orders(200, seed=1))) > 0.9
    bench.feed([{"amount": 1, "km": 1, "gift": 1, "label": "new"}] * 50)
    assert "gift" in bench.model().feature_kinds and "new" in bench.model().classes


def test_a_field_that_changes_its_kind_for_good_is_followed(tmp_path, caplog):
    bench = Bench(tmp_path, **FLAT).feed(list(orders(300)))
    with caplog.at_level(logging.INFO):
        bench.feed([row | {"km": "far" if row["km"] > 25 else "near"} for row in orders(1500)])
    assert bench.model().feature_kinds["km"] == "category"
    assert "'km'" in caplog.text
