"""A value means the same however it arrives."""

import datetime
import decimal
import random
import struct
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_ecos.errors import InputError
from stream_ecos.rows import Reading, check_row
from stream_ecos.rows.cells import category_cell, category_code, time_cell
from tests.rows.helpers import bits, learn, look, state, trained

MOMENT = datetime.datetime(2026, 1, 19, 22, 9, 37, tzinfo=datetime.UTC)


def cell(value, kind=None):
    return (learn(Reading(kind and {"a": kind}), [{"a": value}])[0][0] or [-1])[0]


def of(number):
    return struct.unpack("q", struct.pack("d", number))[0]


@pytest.mark.parametrize(
    "value",
    [
        MOMENT,
        MOMENT.replace(tzinfo=None),
        pd.Timestamp(MOMENT).tz_convert("Asia/Tokyo"),
        np.datetime64("2026-01-19T22:09:37", "ns"),
        "2026-01-19T22:09:37Z",
        "2026-01-19 22:09:37",
        "2026-01-19 22:09:37.000400 UTC",
        "2026-01-19T23:09:37+01:00",
        "2026-01-19 16:39:37 -0530",
        "2026-01-20T00:09:37+02",
    ],
)
def test_times_are_times(value):
    assert cell(value) == of(time_cell(MOMENT.timestamp()))


def test_the_calendar_agrees_with_pythons():
    rng = random.Random(1)
    start = datetime.datetime(1, 1, 1, tzinfo=datetime.UTC)
    times = [start + datetime.timedelta(milliseconds=rng.randrange(10**14)) for _ in range(2000)]
    read = learn(Reading(), [{"a": time.isoformat()} for time in times])
    assert [row[0][0] for row in read] == [of(time_cell(time.timestamp())) for time in times]


@pytest.mark.parametrize(
    "text", ["2026-02-29", "2026-13-01", "2026-01-19T25:00", "2026-01-19-a", "2026-01-19 10:00 " + "x"]
)
def test_what_only_resembles_a_time_is_a_category(text):
    assert cell(text) == of(category_cell(text))


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_a_number_declared_a_time_may_be_in_any_usual_unit(scale):
    assert cell(int(MOMENT.timestamp()) * scale, "time") == cell(MOMENT)


def test_numbers_as_text_are_read_exactly():
    rng = random.Random(2)
    texts = [
        f"{rng.uniform(-9, 9) * 10 ** rng.randint(-20, 20):.{rng.randint(0, 19)}{rng.choice('efg')}}"
        for _ in range(3000)
    ]
    texts += [" 0.5 ", "+.5", "5.", "007"]
    assert [row[0][0] for row in learn(Reading(), [{"a": text} for text in texts])] == [
        of(float(t)) for t in texts
    ]


@pytest.mark.parametrize(
    "value",
    [
        True,
        "TRUE",
        np.True_,
        np.int8(1),
        np.float32(1),
        decimal.Decimal("1.0"),
        datetime.timedelta(seconds=1),
    ],
)
def test_other_numbers(value):
    assert cell(value) == of(1.0)


@pytest.mark.parametrize(
    "value",
    [
        None,
        "",
        " ",
        "N/A",
        "null",
        "NaN",
        "?",
        "-",
        pd.NA,
        pd.NaT,
        np.ma.masked,
        np.inf,
        10**400,
        "9999-12-31",
    ],
    ids=lambda v: str(v)[:12],
)
def test_missing_values_among_numbers_are_no_evidence(value):
    reading = trained([{"a": 1.0}] + [{"a": value}] * 50)
    assert look(reading, {"a": value})[0] == [-1]
    assert reading.kinds == {"a": "number"} and not any(reading.counts.values())


def test_among_categories_na_is_namibia():
    assert look(trained([{"a": "ZA"}]), {"a": "NA"})[0] == [of(category_cell("NA"))]


def test_a_masked_array_has_missing_values():
    rows = np.ma.masked_equal([[1.0, 2.0], [-9.0, 3.0]], -9.0)
    assert learn(Reading(), rows)[1][0] == [-1, of(3.0)]


@pytest.mark.parametrize("value", [270, 270.0, "270", "270.0", np.int32(270)])
def test_a_code_is_one_category_however_it_is_typed(value):
    assert cell(value, "category") == of(category_cell("270"))


def test_codes_that_differ_stay_apart():
    codes = ["7", "007", "1.1", "1.10", 2**60, 2**60 + 1]
    assert len({cell(code, "category") for code in codes}) == len(codes)
    assert len({row[0][0] for row in learn(Reading(), [{"a": f"user-{i}"} for i in range(50_000)])}) == 50_000


def test_an_accent_is_the_same_however_it_is_stored():
    assert (
        cell("caf\u00e9")
        == cell("cafe\u0301")
        == learn(Reading(), pd.DataFrame({"a": ["cafe\u0301"]}))[0][0][0]
    )


@pytest.mark.parametrize(
    "column", [pd.Categorical([3, 5, 3]), pd.cut([1, 9, 2], 2), pd.Categorical(["3", "5", "3"])]
)
def test_a_pandas_categorical_holds_categories(column):
    reading = Reading()
    first, second, third = learn(reading, pd.DataFrame({"a": column}))
    assert reading.kinds == {"a": "category"} and first == third != second
    assert look(reading, {"a": column[0]}) == first


def test_objects_and_vectors_are_flattened():
    nested = {"order": {"sum": 2.5}, "pos": np.array([4.0, 1.0]), "key": uuid.UUID(int=5), "raw": b"ab"}
    flat = {"order.sum": 2.5, "pos.0": 4, "pos.1": 1, "key": str(uuid.UUID(int=5)), "raw": "YWI="}
    assert learn(Reading(), [nested]) == learn(Reading(), [flat])


def test_a_kind_covers_all_that_is_nested_under_its_name():
    reading = trained(
        [{"meta": {"a": object()}, "codes": [1, 2], "n": 1}], kinds={"meta": "ignore", "codes": "category"}
    )
    assert dict(zip(reading.names, reading.column_kinds, strict=True)) == {
        "codes.0": "category",
        "codes.1": "category",
        "n": "number",
    }


def test_a_list_of_words_is_a_set():
    reading = trained([{"tags": ["b", "a"]}])
    assert reading.kinds == {"tags": "text"} and reading.names == []
    assert look(reading, {"tags": ["a", "b", "a"]}) == look(reading, {"tags": {"b", "a"}})
    assert len(look(reading, {"tags": ["a", "b"]})[1]) == 2


def test_text_has_words_pairs_and_prefixes_in_any_case():
    reading = trained([{"t": "where is my new card"}])

    def terms(text, name="t"):
        return set(look(reading, {name: text})[1])

    assert reading.kinds == {"t": "text"}
    assert terms("My CARD, Été!") == terms("my card été")
    assert len(terms("my card")) == 4
    assert len(terms("payments") & terms("payment")) == 1
    assert len(terms("my card") - terms("card my")) == 1
    assert len(terms("我的卡")) == 5
    assert not terms("is my card here") & terms("is my card here", "other")


def test_ids_are_no_features_unless_given_a_kind():
    reading = trained([{"id": 1, "Unnamed: 0": 1, "a": 1}])
    assert reading.names == ["a"] and any("'id'" in note for note in reading.notes)
    assert trained([{"id": 1}], kinds={"id": "category"}).names == ["id"]


def events(count):
    rng = random.Random(3)
    return [
        {
            "at": MOMENT + datetime.timedelta(seconds=rng.random() * 1e6),
            "day": datetime.date(2026, 1, rng.randint(1, 28)),
            "shop": rng.choice(["web", "till", "Drama|War", None]),
            "note": " ".join(rng.choices(["late", "parcel", "was", "broken", "très"], k=5)),
            "sum": rng.choice([None, rng.random()]),
            "items": rng.randrange(9),
            "gift": rng.random() < 0.5,
            "price": decimal.Decimal(rng.randrange(999)) / 100,
            "wait": datetime.timedelta(milliseconds=rng.randrange(9999)),
            "card": 2**60 + rng.randrange(9),
        }
        for _ in range(count)
    ]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.Table.from_pylist,
        lambda rows: pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_frames_read_as_dicts_do(frame, nested):
    rows = [row | {"pos": [row["items"], 2]} if nested else row for row in events(200)]
    by_dicts, by_frame = Reading({"card": "category"}), Reading({"card": "category"})
    assert learn(by_frame, frame(rows)[:50]) + learn(by_frame, frame(rows)[50:]) == learn(by_dicts, rows)
    assert state(by_frame) == state(by_dicts)


def test_a_model_of_release_0_1_keeps_its_kinds_and_its_cells():
    reading = Reading.from_format_1(["at", "day", "code", "id"], [False, True, True, False], {})
    row = {"at": MOMENT, "day": "2026-01-19", "code": "0.50", "id": 3}
    learn(reading, [row] * 1200)
    old = [0x7FFC_A7E0 << 32 | category_code(text) & 0xFFFFFF for text in ("2026-01-19", "0.50")]
    assert bits(reading.one(row).cells) == [[of(MOMENT.timestamp()), *old, of(3.0)]]


def deep(levels):
    row = {"a": 1}
    for _ in range(levels):
        row = {"a": row}
    return row


def doubling(levels):
    value = [1]
    for _ in range(levels):
        value = [value, value]
    return {"a": value}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (lambda: deep(5000), "nested deeper"),
        (lambda: doubling(30), "100,000 values"),
        (lambda: dict.fromkeys(range(100_001), 1.0), "100,000 values"),
        (lambda: {"a": np.broadcast_to(0.0, 10**12)}, "100,000 values"),
        (lambda: {"a": "x" * 1_000_001}, "1,000,000 bytes"),
        (lambda: {"a" * 1025: 1}, "1,024 characters"),
        (lambda: {"a": object()}, "'a' is a object"),
        (lambda: {"a": {"type": 0, "size": 9, "indices": [1], "values": [1.0]}}, "Spark"),
        (lambda: 5, "dict"),
    ],
)
def test_a_refused_row_names_the_cause_and_changes_nothing(row, cause):
    reading = trained([{"b": 1.0}])
    before, row = state(reading), row()
    for read in (check_row, lambda x: reading.one(x, True), lambda x: learn(reading, [{"new": 1}, x])):
        with pytest.raises(InputError, match=cause):
            read(row)
    assert state(reading) == before


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ({"a": "19/01/2026"}, "like 2026-01-19"),
        ({"a": "1,5"}, "like 1234.5"),
        ({"order_date": 46041}, "spreadsheet"),
        ({"ts_ms": 1790000000000}, "the kind time"),
        ({"a": "1.2.3", "day": 19, "b": 1790000000}, None),
    ],
)
def test_a_first_value_that_may_be_meant_as_another_kind_is_remarked_on(caplog, row, advice):
    caplog.set_level("INFO", "stream_ecos.rows")
    trained([row])
    assert advice in caplog.text if advice else not caplog.text


ODD_COLUMNS = {
    "objects with gaps": pd.Series(["a", None, np.nan, "b"], dtype=object),
    "mixed objects": pd.Series(["a", 1.5, None, b"x"], dtype=object),
    "nullable": pd.array([1, None, 2**60, 4], "Int64"),
    "booleans": pd.array([True, None, False, True], "boolean"),
    "zoned": pd.to_datetime(["2026-01-19T10:00:00.123456", None] * 2).tz_localize("Asia/Tokyo"),
    "naive": pd.to_datetime(["1950-01-19T10:00:00.123456", None] * 2),
    "durations": pd.to_timedelta([1.5, None, 2, 3], "s"),
    "periods": pd.period_range("2026-01", periods=4, freq="M"),
    "categories with gaps": pd.Categorical(["x", None, "y", "x"]),
    "sparse": pd.arrays.SparseArray([0.0, 1.0, 0.0, 2.0], fill_value=0.0),
    "short floats": np.float32([0.1, 0.2, np.nan, 4]),
    "all missing": pd.array([None] * 4, "string"),
    "lists": [[1, 2], None, [3], []],
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_any_pandas_column_reads_as_its_values_do(name):
    frame = pd.DataFrame({"a": ODD_COLUMNS[name], "b": "word"})
    assert learn(Reading(), frame) == learn(Reading(), frame.to_dict("records"))
    assert learn(Reading(), frame[:0]) == []
