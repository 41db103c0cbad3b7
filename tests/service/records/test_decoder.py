import json
import math

import msgspec
import numpy as np
import pytest

from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.stages import LateLabels
from tests.service.samples import settings_for, source


def decode(value, key=None, topic="t", **settings):
    return Decoder(settings_for(**settings)).decode([source(value, key=key, topic=topic)])[0]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"features": [1, 2', "malformed"),
        (b"", "malformed"),
        (b'{"features": [1], "label": "\xff"}', "malformed"),
        (b"[" * 10_000 + b"]" * 10_000, "malformed"),
        (b'\x00\x00\x00\x00\x07{"features": [1]}', "schema_registry"),
        (42, "not_an_object"),
        ({}, "no_features"),
        ({"id": "a", "label": None}, "no_features"),
        ({"id": "a", "height": 2, "label": "x"}, "no_features"),
        ({"features": []}, "no_features"),
        ({"features": "1,2"}, "bad_feature"),
        ({"features": {"a": {"b": 1}}}, "bad_feature"),
        ({"features": {"\ud800": 1}}, "bad_feature"),
        ({"features": [1], "label": ["a"]}, "bad_label"),
        ({"features": [1], "label": math.nan}, "bad_label"),
        ({"features": [1], "label": "\ud800"}, "bad_label"),
        ({"features": [1], "label": 10**30}, "bad_label"),
        ({"features": [1], "id": {}}, "bad_id"),
        ({"label": "a"}, "bad_id"),
        ({"features": [[1, 2], [3]], "labels": ["a", "b"]}, "bad_batch"),
        ({"features": [[1], [3]], "labels": ["a"]}, "bad_batch"),
        ({"features": [[1], [3]], "label": "a"}, "bad_batch"),
        ({"features": [1, 3], "labels": ["a", "b"]}, "bad_batch"),
        ({"features": [[1], [3]], "labels": ["a", 1]}, "wrong_label_type"),
        ({"features": [0] * 4097}, "too_many_features"),
        ({"features": [[0]] * 100_001}, "too_many_rows"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_an_unusable_record_gets_its_reason(value, reason):
    assert decode(value).reason == reason


def test_a_limit_is_named_in_the_refusal():
    assert "records.max_bytes" in decode({"features": [1, 2]}, records__max_bytes=10).detail
    assert decode({"features": [1]}, key=b"k" * 5000).reason == "too_large"


def test_numbers_are_read_as_meant():
    text = json.dumps({"features": [math.nan, "0.5", " -1e3 ", None, "", True, 10**400]})
    rows = decode(b"\xef\xbb\xbf" + text.encode()).values
    np.testing.assert_array_equal(rows, [[math.nan, 0.5, -1000, math.nan, math.nan, 1, math.nan]])


def test_text_that_is_no_number_is_a_category():
    assert decode({"features": ["red", "2020_01", 2]}).values == [{0: "red", 1: "2020_01", 2: 2}]
    assert decode({"features": {"colour": "red", "size": "3"}}).values == [{"colour": "red", "size": 3}]


@pytest.mark.parametrize("label", [0, False, "", "é", 1.5])
def test_only_null_means_unlabelled(label):
    (read,) = decode({"features": [1], "label": label}).labels
    assert (read, type(read)) == (label, type(label))


def test_a_regressor_takes_numbers_only():
    assert decode({"features": [1], "label": "2.5"}, model__learner="secos-regressor").labels == [2.5]
    assert decode({"features": [1], "label": "a"}, model__learner="secos-regressor").reason == "bad_label"


def test_flat_records_are_read_by_naming_their_fields():
    flat = {"records__layout": "flat", "records__label_field": "y", "records__id_field": "n"}
    record = decode({"n": 7, "y": "a", "at": {}, "x": 1}, records__ignore=["at"], **flat)
    assert (record.values, record.labels, record.ids) == ([{"x": 1}], ["a"], [7])
    late = decode({"n": 7, "y": "a"}, **flat)
    assert (type(late), late.labels) == (LateLabels, ["a"])


def test_the_labels_topic_gives_labels_whatever_else_its_records_hold():
    record = decode({"id": 1, "label": "a", "by": "me"}, topic="l", kafka__labels_topic="l")
    assert (type(record), record.labels) == (LateLabels, ["a"])


def test_a_packed_batch_equals_the_same_batch_in_json():
    matrix = np.arange(6, dtype="<f4").reshape(3, 2)
    packed = {"features": matrix.tobytes(), "width": 2, "labels": ["a", None, "b"]}
    record = decode(msgspec.msgpack.encode(packed), records__format="msgpack")
    plain = decode({"features": matrix.tolist(), "labels": packed["labels"]})
    assert (record.values.tolist(), record.labels, record.batch) == (
        plain.values.tolist(),
        plain.labels,
        True,
    )
    ragged = decode(msgspec.msgpack.encode(packed | {"width": 4}), records__format="msgpack")
    assert ragged.reason == "bad_batch"
