import json
import logging
import math

import msgspec
import numpy as np
import pytest

from stream_ecos.service.reasons import Rejection
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.stages import Counted, LateLabels, Rejected, Rows
from tests.service.samples import settings_for, source

FLAT = {"records__layout": "flat"}


def decode(value, key=None, topic="t", **settings):
    (decoded,) = Decoder(settings_for(**settings)).decode([source(value, key=key, topic=topic)])
    return decoded


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"features": [1, 2', "malformed"),
        (b"", "malformed"),
        (b'{"features": [1], "label": "\xff"}', "malformed"),
        (b"[" * 10_000 + b"]" * 10_000, "malformed"),
        (b'\x00\x00\x00\x00\x07{"features": [1]}', "schema_registry"),
        (42, "not_an_object"),
        ([], "not_an_object"),
        ([{"features": [1]}, 2], "not_an_object"),
        ({}, "no_features"),
        ({"id": "a", "label": None}, "no_features"),
        ({"id": "a", "height": 2, "label": "x"}, "no_features"),
        ({"features": []}, "no_features"),
        ({"features": "1,2"}, "bad_feature"),
        ({"features": [1], "label": ["a"]}, "bad_label"),
        ({"features": [1], "label": math.inf}, "bad_label"),
        ({"features": [1], "label": "\ud800"}, "bad_label"),
        ({"features": [1], "label": 10**30}, "bad_label"),
        ({"features": [1], "id": {}}, "bad_id"),
        ({"features": [1], "id": "\ud800"}, "bad_id"),
        ({"label": "a"}, "bad_id"),
        ({"features": [1], "weight": -1}, "bad_weight"),
        ({"features": [1], "weight": "heavy"}, "bad_weight"),
        ({"features": [[1, 2], [3]], "labels": ["a", "b"]}, "bad_batch"),
        ({"features": [[1], [3]], "labels": ["a"]}, "bad_batch"),
        ({"features": [[1], [3]], "label": "a"}, "bad_batch"),
        ({"features": [1, 3], "labels": ["a", "b"]}, "bad_batch"),
        ([{"features": [1]}, {"features": [1, 2]}], "bad_batch"),
        ([{"features": [1]}, {"id": 1, "label": "a"}], "bad_batch"),
        ([{"features": [[1]]}], "bad_batch"),
        ({"features": [[1], [3]], "labels": ["a", 1]}, "wrong_label_type"),
        ({"features": [0] * 4097}, "too_many_features"),
        ({"features": [[0]] * 100_001}, "too_many_rows"),
        ([{"features": [0]}] * 100_001, "too_many_rows"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_an_unusable_record_gets_its_reason(value, reason):
    assert decode(value).reason == reason


def test_a_limit_is_named_in_the_refusal():
    assert "records.max_bytes" in decode({"features": [1, 2]}, records__max_bytes=10).detail
    assert decode({"features": [1]}, key=b"k" * 5000).reason == "too_large"


def test_json_that_was_encoded_twice_is_named():
    assert "encoded twice" in decode(json.dumps({"features": [1]})).detail
    assert "encoded twice" in decode({"after": '{"a": 1}'}, records__root="after").detail


def test_values_are_handed_on_as_they_came():
    named = {"size": "3", "gap": None, "order": {"amount": 2}, "tags": ["a"]}
    assert decode(b"\xef\xbb\xbf" + json.dumps({"features": named}).encode()).values == [named]
    assert decode({"features": ["red", "0.5", None]}).values == [{0: "red", 1: "0.5", 2: None}]
    np.testing.assert_array_equal(decode({"features": [math.nan, 2, True]}).values, [[math.nan, 2, 1]])


@pytest.mark.parametrize("label", [0, False, "", "é", 1.5])
def test_a_label_keeps_its_type(label):
    (read,) = decode({"features": [1], "label": label}).labels
    assert (read, type(read)) == (label, type(label))


@pytest.mark.parametrize("learner", ["secos", "secos-regressor"])
def test_nan_is_no_label(learner):
    assert decode({"features": [1], "label": math.nan}, model__learner=learner).labels == [None]


def test_a_regressor_takes_numbers_only():
    assert decode({"features": [1], "label": "2.5"}, model__learner="secos-regressor").labels == [2.5]
    assert decode({"features": [1], "label": "a"}, model__learner="secos-regressor").reason == "bad_label"


def test_a_poll_becomes_runs_of_one_width_and_one_type_of_label():
    values = [{"features": [1, 2]}, {"features": [3, 4], "label": "a"}, None, {"features": [5, 6]}]
    values += [{"features": [7, 8], "label": 1}, {"features": [9]}, {"features": {"a": 1}}, b"?"]
    values += [{"id": 1, "label": "a"}, {"id": 2, "label": "b"}]
    decoded = Decoder(settings_for()).decode([source(value, i) for i, value in enumerate(values)])
    runs = [each for each in decoded if isinstance(each, Rows | LateLabels)]
    assert [[message.offset for message in run.messages] for run in runs] == [
        [0, 1, 3],
        [4],
        [5],
        [6],
        [8, 9],
    ]
    assert [run.label_type for run in runs] == ["text", "number", None, None, "text"]
    assert runs[0].values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert Counted("tombstone") in decoded
    assert isinstance(decoded[-2], Rejected)


def test_flat_records_are_read_by_naming_their_fields():
    flat = FLAT | {"records__label_field": "y", "records__id_field": "n"}
    rows = decode({"n": 7, "y": "a", "at": {}, "x": 1}, records__ignore=["at"], **flat)
    assert (rows.values, rows.labels, rows.ids) == ([{"x": 1}], ["a"], [7])
    late = decode({"n": 7, "y": "a"}, **flat)
    assert (type(late), late.labels, late.ids) == (LateLabels, ["a"], [7])


def test_fields_that_a_features_object_hides_are_named_once(caplog):
    decoder = Decoder(settings_for())
    with caplog.at_level(logging.WARNING):
        decoder.decode([source({"amount": 1, "features": {"gift": True}, "label": "a"})] * 2)
    (warning,) = caplog.messages
    assert "amount" in warning and "records.layout" in warning
    assert decode({"amount": 1, "features": {"gift": True}}, **FLAT).values[0].keys() == {
        "amount",
        "features",
    }


def test_a_weight_is_read_but_a_flat_field_of_that_name_stays_a_feature():
    assert decode({"features": [1], "weight": 2}).weights == [2]
    assert decode({"features": [[1], [2]], "weights": [None, 0]}).weights == [1, 0]
    assert decode({"features": [1], "weight": "heavy"}, records__weight_field="").weights is None
    parcel = decode({"weight": 2}, **FLAT)
    assert (parcel.values, parcel.weights) == ([{"weight": 2}], None)
    assert decode({"a": 1, "weight": 2}, records__weight_field="weight", **FLAT).weights == [2]


def test_the_labels_topic_gives_labels_whatever_else_its_records_hold():
    late = decode({"id": 1, "label": "a", "by": "me"}, topic="l", kafka__labels_topic="l")
    assert (type(late), late.labels) == (LateLabels, ["a"])


def test_an_array_of_records_is_a_batch():
    rows = decode([{"id": 1, "a": 1, "label": "x"}, {"a": 2}], **FLAT)
    assert (rows.values, rows.labels, rows.ids, rows.batch) == (
        [{"a": 1}, {"a": 2}],
        ["x", None],
        [1, None],
        True,
    )
    late = decode([{"id": 1, "label": "x"}, {"id": 2, "label": "y"}])
    assert (type(late), late.ids, late.batch) == (LateLabels, [1, 2], True)


def test_a_packed_batch_equals_the_same_batch_in_json():
    matrix = np.arange(6, dtype="<f4").reshape(3, 2)
    packed = {"features": matrix.tobytes(), "width": 2, "labels": ["a", None, "b"]}
    rows = decode(msgspec.msgpack.encode(packed), records__format="msgpack")
    plain = decode({"features": matrix.tolist(), "labels": packed["labels"]})
    assert (rows.values.tolist(), rows.labels, rows.batch) == (plain.values.tolist(), plain.labels, True)
    assert (
        decode(msgspec.msgpack.encode(packed | {"width": 4}), records__format="msgpack").reason == "bad_batch"
    )
    one = decode(msgspec.msgpack.encode({"features": matrix.tobytes()}), records__format="msgpack")
    assert (one.values.tolist(), one.batch) == ([[0, 1, 2, 3, 4, 5]], False)


def test_a_request_is_read_as_a_record_but_for_its_label_and_envelope():
    decoder = Decoder(settings_for(records__root="after"))
    for document in ({"after": {"a": 1, "label": []}}, {"a": 1}):
        rows = decoder.rows(document)
        assert (rows.values, rows.labels) == ([{"a": 1}], [None])
    for document in ({"after": None}, {"id": 1, "label": "a"}):
        with pytest.raises(Rejection):
            decoder.rows(document)
