import base64
import re
import tomllib

import pytest

from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.stages import Counted, LateLabels, Rows
from tests.service.records.test_decoder import FLAT, decode
from tests.service.records.wrappers import WRAPPERS, connect, debezium
from tests.service.samples import Bench, settings_for, source

ROW = {"amount": 2.5, "shop": "web", "label": "good"}


@pytest.mark.parametrize("wrap", WRAPPERS, ids=lambda wrap: wrap.__name__)
def test_an_envelope_is_learned_with_the_settings_that_its_dead_letter_gives(wrap, tmp_path):
    advice = re.findall(r"records\.(\w+ = (?:\".*?\"|\[.*?\]))", decode(wrap(ROW)).detail)
    settings = {f"records__{name}": value for name, value in tomllib.loads("\n".join(advice)).items()}
    rows = [{"amount": i % 10, "shop": "web", "label": "good" if i % 10 < 5 else "bad"} for i in range(200)]
    bench = Bench(tmp_path, **settings).feed(list(map(wrap, rows)))
    assert bench.outcomes == {"learned": 200}
    assert bench.predictions[-50:] == [row["label"] for row in rows[-50:]]
    assert {name.rpartition(".")[2] for name in bench.model().feature_names} == {"amount", "shop"}


@pytest.mark.parametrize(
    ("root", "value"),
    [
        ("after", debezium(None, "d")),
        ("after", {"before": ROW, "op": "d"}),
        ("payload.after", connect(debezium(None, "d"))),
        ("payload.after", {"schema": None, "payload": None}),
    ],
)
def test_a_change_event_with_no_row_is_counted_and_passed_over(root, value, tmp_path):
    bench = Bench(tmp_path, records__root=root).feed([value])
    assert (bench.outcomes, bench.dead_letters, bench.answers) == ({"no_row": 1}, [], [])


def test_a_wrong_root_is_named_with_the_right_one():
    detail = decode(debezium(ROW), records__root="payload.after").detail
    assert "no 'payload.after'" in detail and 'records.root = "after"' in detail


def test_paths_are_dotted_and_a_name_may_have_dots_of_its_own():
    settings = {
        "records__label_field": "tags.a.b",
        "records__id_field": "meta.id",
        "records__ignore": ["x.y"],
    }
    rows = decode({"tags": {"a.b": "yes"}, "meta": {"id": 3, "v": 1}, "x.y": 0, "z": 2}, **settings)
    assert (rows.values, rows.labels, rows.ids) == ([{"meta": {"v": 1}, "z": 2}], ["yes"], [3])
    nested = decode({"features": {"x": {"y": 0, "z": 1}}}, records__ignore=["x.y"])
    assert nested.values == [{"x": {"z": 1}}]


def test_our_own_records_may_be_in_an_envelope():
    rows = decode({"data": {"features": [[1], [2]], "labels": ["a", "b"]}}, records__root="data")
    assert (rows.values.tolist(), rows.labels) == ([[1], [2]], ["a", "b"])


def test_connects_schema_gives_its_decimals_and_times():
    fields = [
        {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    ]
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]}
    row = {"amount": base64.b64encode((6805).to_bytes(2)).decode(), "at": 86_400_000_000}
    rows = decode({"schema": schema, "payload": debezium(row)}, records__root="payload.after")
    assert rows.values == [{"amount": 68.05, "at": "1970-01-02T00:00:00Z"}]
    broken = {"schema": schema, "payload": debezium({"amount": "?"})}
    assert decode(broken, records__root="payload.after").reason == "malformed"


@pytest.mark.parametrize(
    ("rule", "value", "expected"),
    [
        ({"type": "chargeback"}, {"id": 1, "type": "chargeback", "amount": 1, "label": "a"}, LateLabels),
        ({"type": "chargeback"}, {"id": 1, "type": "payment", "amount": 1, "label": "a"}, Rows),
        ({"type": "chargeback"}, {"id": 1, "type": "chargeback", "amount": 1}, Rows),
        ({"type": "chargeback"}, {"id": 1, "label": "a"}, LateLabels),
        ({"type": "2"}, {"id": 1, "type": "2", "label": "a"}, LateLabels),
        ({"type": "2"}, {"id": 1, "type": 2, "label": "a"}, LateLabels),
        ({"seen.at": "*"}, {"id": 1, "seen": {"at": 0}, "label": "a"}, LateLabels),
        ({"seen.at": "*"}, {"id": 1, "seen": {"at": None}, "label": "a"}, Rows),
    ],
)
def test_the_users_rule_tells_a_late_label_from_a_row(rule, value, expected):
    assert type(decode(value, records__late_label_when=rule, **FLAT)) is expected


def test_debeziums_update_can_be_the_label_of_its_insert(tmp_path):
    bench = Bench(tmp_path, records__root="after", records__late_label_when={"op": "u"})
    rows = [ROW | {"id": i} for i in range(3)]
    bench.feed([debezium(row | {"label": None}) for row in rows] + [debezium(row, "u") for row in rows])
    assert (bench.outcomes, len(bench.answers)) == ({"predicted": 3, "joined": 3}, 3)


@pytest.mark.parametrize(
    "settings",
    [{}, FLAT, {"records__root": "a.b", "records__label_field": "c.d"}, {"records__format": "msgpack"}],
    ids=str,
)
def test_the_decoder_reads_the_late_label_that_it_writes(settings):
    decoder = Decoder(settings_for(**settings))
    (late,) = decoder.decode([source(decoder.late_label(7, "a"))])
    assert (type(late), late.ids, late.labels) == (LateLabels, [7], ["a"])


def test_deletes_in_an_array_leave_the_rest_of_it():
    assert decode([debezium(None, "d"), debezium(ROW)], records__root="after").labels == ["good"]
    assert decode([debezium(None, "d")], records__root="after") == Counted("no_row")
