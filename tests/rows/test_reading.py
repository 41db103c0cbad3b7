"""How a reading changes: only on lasting evidence, and the same however the rows are batched."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest

from stream_ecos.errors import InputError
from stream_ecos.rows import Reading
from tests.rows.helpers import learn, look, state, trained, unpacked


def numbers(count, names="abc", seed=0):
    rng = random.Random(seed)
    return [{name: rng.gauss(0, 100) for name in names} for _ in range(count)]


def words(count, name="a"):
    return [{name: random.Random(i).choice(["red", "green", "blue"])} for i in range(count)]


def documents(count):
    rng = random.Random(1)
    return [{f"w{int(rng.paretovariate(0.3))}": rng.random() for _ in range(12)} for _ in range(count)]


def cleared(read):
    return [column for row in read for column in row[2]]


def test_a_burst_of_words_among_numbers_is_missing_and_counted(caplog):
    reading = trained(numbers(1000))
    read = learn(reading, words(300) + numbers(10))
    assert read[0][0] == [-1, -1, -1] and not cleared(read)
    assert reading.kinds["a"] == "number" and reading.counts["wrong_kind"] == 300
    assert caplog.text.count("'green' is not of the kind that 'a' holds") == 1


def test_a_lasting_change_of_kind_is_followed_logged_and_counted(caplog):
    reading = trained(numbers(1000))
    assert cleared(learn(reading, words(1000))) == [0]
    assert reading.column_kinds == ["category", "number", "number"]
    assert reading.counts["kind_changes"] == 1
    assert "'a' has changed its kind from number to category" in caplog.text
    learn(reading, numbers(600))
    assert reading.kinds["a"] == "number"


def test_a_wrong_first_value_is_soon_put_right():
    assert trained([{"a": "unknown"}, *numbers(8, "a")]).kinds == {"a": "number"}


@pytest.mark.parametrize(
    ("distinct_words", "share", "kind"),
    [
        (1, 0.1, "number"),
        (1, 0.6, "number"),
        (1, 0.9, "category"),
        (50, 0.05, "number"),
        (50, 0.4, "category"),
    ],
)
def test_a_mixture_settles_on_one_kind(distinct_words, share, kind):
    rng = random.Random(0)
    rows = [
        {"a": f"x{rng.randrange(distinct_words)}" if rng.random() < share else rng.random()}
        for _ in range(12_000)
    ]
    reading = trained(rows[:6000])
    assert not cleared(learn(reading, rows[6000:]))
    assert reading.kinds == {"a": kind}


def test_a_declared_kind_never_changes():
    reading = trained(numbers(5) + words(2000), kinds={"a": "number"})
    assert reading.kinds["a"] == "number"


def test_a_record_of_junk_names_takes_no_column():
    reading = trained(numbers(100))
    ((cells, terms, _),) = learn(reading, [numbers(1)[0] | {f"junk{i}": 1.0 for i in range(4000)}])
    assert len(cells) == 3 and len(terms) == 4000
    learn(reading, numbers(1, "abcd"))
    assert reading.names == list("abcd")


def test_names_that_never_recur_give_their_room_back():
    reading = trained(numbers(100), max_columns=10)
    learn(reading, [{f"junk{i}": 500.0} for i in range(9)])
    assert reading.counts["names_over_limit"] == 2
    assert sorted(cleared(learn(reading, numbers(1100)))) == list(range(3, 10))
    learn(reading, numbers(1, "abcd"))
    assert reading.names == [*"abcd", *[None] * 6] and reading.counts["columns_freed"] == 7


def test_a_wide_row_has_its_columns_at_once_or_when_it_lasts():
    wide = numbers(200, range(3000))
    assert trained(wide[:1]).names == list(range(3000))
    assert len(trained(numbers(50) + wide).kinds) == 3003


def test_sparse_names_are_terms():
    reading = trained(documents(2000))
    assert reading.width < 64 and sum(name is not None for name in reading.names) <= 3
    assert [amount for _, amount in look(reading, {"w77": 0.25})[1]] == [0.25]
    assert reading.counts["unknown_rows"] == 0


def test_long_documents_take_no_more_room_than_the_first():
    rng = random.Random(2)
    rows = [{f"w{int(rng.paretovariate(0.25))}": rng.random() for _ in range(300)} for _ in range(200)]
    reading = trained(rows)
    assert reading.width == len(rows[0]) and len(reading.kinds) < reading.width / 3


def test_a_wide_table_with_many_absent_names_keeps_its_columns():
    rng = random.Random(2)
    rows = [{i: rng.random() for i in range(200) if rng.random() < 0.7} for _ in range(100)]
    assert len(trained(rows).kinds) == 200


def test_events_of_many_types_keep_their_columns():
    rng = random.Random(0)
    rows = [
        {f"{kind}.{i}": rng.gauss(500, 100) for i in range(10)} for kind in rng.choices(range(12), k=1500)
    ]
    assert sum(name is not None for name in trained(rows).names) == 120


def test_a_row_that_shares_no_name_is_counted_and_the_nearest_named(caplog):
    reading = trained(numbers(50, ["amount", "km"]))
    for _ in range(3):
        reading.one({"AMOUNT": 3.0})
    assert reading.counts["unknown_rows"] == 3 and caplog.text.count("meant to be 'amount'") == 1
    with pytest.raises(InputError, match="'AMOUNT' meant to be 'amount'"):
        reading.check_known({"AMOUNT": 3.0})
    reading.check_known({"km": 1.0, "AMOUNT": 3.0})


def test_a_field_that_never_repeats_and_holds_no_words_is_warned_of(caplog):
    reading = trained(
        [
            {"blob": f"[{i}.5, 3.0]", "shop": f"s.{i % 40}", "plane": f"N{i}", "title": f"film {i} two"}
            for i in range(300)
        ]
    )
    (note,) = reading.notes
    assert note.startswith("'blob' hardly ever repeats") and note in caplog.text


def arbitrary(rng, depth=0):
    if depth < 3 and rng.random() < 0.2:
        items = [arbitrary(rng, depth + 1) for _ in range(rng.randrange(4))]
        return (
            items
            if rng.random() < 0.5
            else {rng.choice(["a", "b", "", "0", "\ud800", "a.b"]): item for item in items}
        )
    seed = rng.choice(
        ["2026-01-19T22:09:37.5+01:00", "-1.5e3", "one two three four", "N/A", "true", "e\u0301 我"]
    )
    mangled = "".join(rng.choice("09:+-.eTZ \0\udc00é😀") if rng.random() < 0.1 else c for c in seed)
    return rng.choice(
        [
            None,
            True,
            rng.random(),
            rng.getrandbits(rng.randrange(2000)),
            -np.inf,
            mangled,
            mangled[: rng.randrange(28)],
        ]
    )


def unruly(seed):
    rng = random.Random(seed)
    phases = [numbers(600), words(700), documents(300), numbers(40, range(100)), numbers(900, "xy")]
    phases.append(
        [{rng.choice(["a", "b", "c", 0, f"n{i}"]): arbitrary(rng) for _ in range(4)} for i in range(600)]
    )
    rng.shuffle(phases)
    return [row for phase in phases for row in phase]


@pytest.mark.parametrize("seed", range(4))
def test_any_batching_of_arbitrary_json_equals_the_row_loop_and_predicting_changes_nothing(seed):
    rng, rows = random.Random(seed), unruly(seed)
    learned = np.array([rng.random() < 0.9 for _ in rows])
    looped, batched, expected, got = Reading(max_columns=150), Reading(max_columns=150), [], []
    for x, label in zip(rows, learned.tolist(), strict=True):
        cells, terms, _ = look(looped, x)
        expected += unpacked(looped.one(x, label))
        assert terms == expected[-1][1]
        assert all(cell in (-1, later) for cell, later in zip(cells, expected[-1][0], strict=False))
    while (start := len(got)) < len(rows):
        stop = start + rng.choice([1, 7, 400])
        got += [
            row for piece in batched.many(rows[start:stop], learned[start:stop]) for row in unpacked(piece)
        ]
        batched = rng.choice([batched.copy(), pickle.loads(pickle.dumps(batched))])
    assert got == expected and cleared(got)
    assert state(batched) == state(looped)


@pytest.mark.parametrize("table", [np.array, lambda matrix: pd.DataFrame(matrix).iloc[:, ::-1]])
def test_a_table_of_numbers_reads_as_its_rows_do(table):
    matrix = np.random.default_rng(0).normal(size=(1500, 40))
    matrix[matrix > 2] = np.nan
    whole, by_rows = Reading(), Reading()
    assert learn(whole, table(matrix)) == learn(by_rows, [dict(enumerate(row)) for row in matrix.tolist()])
    assert state(whole) == state(by_rows)


def test_a_settled_reading_hands_an_array_on_as_it_is():
    matrix = np.random.default_rng(0).normal(size=(600, 4))
    (piece,) = trained(matrix).many(matrix, np.ones(600, bool))
    assert np.shares_memory(piece.cells, matrix)


def test_models_with_the_same_fields_share_them():
    first, second = (trained(numbers(40, range(16), seed)) for seed in (1, 2))
    assert first._fields is second._fields is Reading.from_state(first.to_state())._fields
    assert first.nbytes < 1000


@pytest.mark.parametrize(
    "damage",
    [
        {"evidence": np.zeros(2, np.int64)},
        {"candidates": np.zeros(3, np.int64)},
        {"fields": '{"fields": [["a", "number", 0, 5]], "width": 1, "declared": []}'},
    ],
)
def test_damaged_state_is_refused(damage):
    with pytest.raises(ValueError):
        Reading.from_state(trained(numbers(3)).to_state() | damage)
