import datetime
import decimal
import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_ecos.errors import InputError
from stream_ecos.rows import Reading
from stream_ecos.tables import TableError, read_table
from tests.rows.helpers import learn
from tests.rows.test_reading import arbitrary

ARFF = """% weather
@RELATION w
@attribute 'wind speed' numeric
@attribute sky {1,'very dull'}
@attribute play {no,yes}
@DATA
"""


def written(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


def test_json_lines_take_what_producers_write(tmp_path):
    lines = [
        '\ufeff{"a": 1, "b": NaN, "Label": "1"}',
        "",
        '{"Label": "2", "a": "0.5", "c": {"d": "red"}}',
        "{}",
    ]
    table = read_table(written(tmp_path, "d.jsonl", "\r\n".join(lines)))
    assert table.rows() == [{"a": 1}, {"a": "0.5", "c.d": "red"}, {}]
    assert table.labels == ["1", "2", None]


def test_fields_may_appear_and_widen_late_in_the_file(tmp_path):
    rows = [{"a": 1, "b": None, "label": 0}] * 5000 + [{"a": 0.5, "b": "x", "c": True, "label": 1}]
    table = read_table(written(tmp_path, "d.ndjson", "\n".join(map(json.dumps, rows))))
    assert table.rows()[4999:] == [{"a": 1}, {"a": 0.5, "b": "x", "c": True}]


def test_records_of_the_daemon_keep_only_their_features(tmp_path):
    records = [{"id": "a", "features": [1, 2.5], "label": True}, {"id": "b", "features": [3, "4"]}]
    table = read_table(written(tmp_path, "d.json", json.dumps(records, indent=1)), key="id")
    assert table.unnamed
    assert (table.vectors(), table.labels, table.keys) == (
        [[1, 2.5], [3, "4"]],
        [True, None],
        ["a", "b"],
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("d.jsonl", '{"a": 1, "label": 0}\n{"a": 1', "line 2 is not JSON"),
        ("d.jsonl", '{"a": 1, "label": 0}\n42', "line 2 holds 42"),
        ("d.jsonl", "[" * 10_000, "it is not JSON"),
        ("d.jsonl", json.dumps('{"a": 1, "label": 0}'), "encoded twice"),
        ("d.jsonl", '{"features": [[1], [2]], "labels": [0]}', "as long as its features"),
        ("d.jsonl", '{"a": 1, "label": 0}\n' + '{"a": ' * 40 + "1" + "}" * 40, "line 2.*nested deeper"),
        ("d.jsonl", '{"a": 1, "label": 1}\n{"a": 1, "label": {"b": 1}}', "a list or an object"),
        ("d.jsonl", '{"a": 1, "label": ["x"]}', "a list or an object"),
        ("d.svm", "0 1:5\n", "libsvm"),
        ("d.arff", ARFF + "1,1,no\n2,1\n", "line 8, '2,1'"),
        ("d.arff", "a,label\n1,x\n", "lacks the @attribute"),
        ("d.parquet", "a,label\n1,x\n", "(?i)parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(tmp_path, name, text, cause):
    with pytest.raises(TableError, match=cause):
        read_table(written(tmp_path, name, text))


def test_arff_keeps_declared_types_and_labels_by_its_last_attribute(tmp_path):
    text = (ARFF + "?,1,no\n% note\n2.5, 'very dull', yes\n\n").replace("\n", "\r\n")
    table = read_table(written(tmp_path, "d.arff", text))
    assert table.rows() == [{"sky": "1"}, {"wind speed": 2.5, "sky": "very dull"}]
    assert (table.labels, table.kinds) == (["no", "yes"], {"sky": "category"})


@pytest.mark.parametrize(
    ("name", "text"),
    [("d.arff", ARFF + "1,1,no\n2,1,yes\n"), ("d.jsonl", '{"a": 1, "label": "no"}\n{"label": "yes"}')],
)
def test_lines_may_end_in_a_bare_carriage_return(tmp_path, name, text):
    assert read_table(written(tmp_path, name, text.replace("\n", "\r"))).labels == ["no", "yes"]


def test_arff_may_have_moas_trailing_commas_and_names_in_double_quotes(tmp_path):
    text = ARFF.replace("'wind speed'", '"wind speed"') + "1,1,no,\r\n2,1,yes,"
    table = read_table(written(tmp_path, "d.arff", text))
    assert (table.names, table.labels) == (["wind speed", "sky"], ["no", "yes"])


def test_sparse_arff_tells_zero_from_missing(tmp_path):
    table = read_table(written(tmp_path, "d.arff", ARFF + "{2 yes}\n{0 ?}\n"))
    assert (table.rows(), table.labels) == ([{"wind speed": 0, "sky": "1"}, {"sky": "1"}], ["yes", "no"])


def test_parquet_types_are_sent_in_forms_that_read_the_same(tmp_path):
    columns = {
        "when": pa.array([datetime.datetime(1970, 1, 1, 0, 1)], pa.timestamp("ns")),
        "day": [datetime.date(1970, 1, 2)],
        "price": [decimal.Decimal("1.25")],
        "code": pa.array(["01"]).dictionary_encode(),
        "vector": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
        "order": [{"tags": ["b", "a"]}],
        "blob": [b"\xff"],
        "label": [2**60 + 1],
    }
    pq.write_table(pa.table(columns), tmp_path / "d.parquet")
    table = read_table(tmp_path / "d.parquet")
    sent = json.loads(json.dumps(table.rows()))
    assert sent[0]["when"] == "1970-01-01T00:01:00" and sent[0]["order.tags"] == ["a", "b"]
    assert learn(Reading({"code": "category"}), sent) == learn(Reading(), table.batch())
    assert table.labels == [2**60 + 1]


@pytest.mark.parametrize("name", [None, "row"])
def test_the_index_that_pandas_saves_is_no_feature(tmp_path, name):
    index = pd.Index([7, 3, 9], name=name)
    pd.DataFrame({"a": [1, 2, 3], "label": list("xyx")}, index=index).to_parquet(tmp_path / "d.parquet")
    table = read_table(tmp_path / "d.parquet")
    assert table.names == ["a"] and "is an index" in table.notes[0]


def test_a_pandas_categorical_of_integers_is_declared_a_category(tmp_path):
    columns = {"store": pd.Categorical([3, 5]), "shop": pd.Categorical(["a", "b"]), "label": [0, 1]}
    pd.DataFrame(columns).to_parquet(tmp_path / "d.parquet")
    assert read_table(tmp_path / "d.parquet").kinds == {"store": "category"}


def test_sparks_vectors_are_refused_by_name(tmp_path):
    vector = {"type": 0, "size": 9, "indices": [1], "values": [1.0]}
    pq.write_table(pa.table({"features": [vector], "label": [1]}), tmp_path / "d.parquet")
    with pytest.raises(InputError, match="Spark"):
        learn(Reading(), read_table(tmp_path / "d.parquet").batch())


def test_a_folder_of_parquet_parts_is_read_in_order(tmp_path):
    for name, number in [
        ("day=b/part-10", 3),
        ("day=b/part-9", 2),
        ("day=a/part-11", 1),
        ("_temporary/part-0", 0),
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"a": [number], "label": [number]}), tmp_path / f"{name}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).rows() == [{"a": 1, "day": "a"}, {"a": 2, "day": "b"}, {"a": 3, "day": "b"}]


def test_batch_records_and_arrays_of_records_give_a_row_each(tmp_path):
    lines = [{"features": [[1, 2], [3, 4]], "labels": ["x", None]}, [{"features": [5, 6], "label": "y"}]]
    table = read_table(written(tmp_path, "d.jsonl", "\n".join(map(json.dumps, lines))))
    assert (table.vectors(), table.labels) == ([[1, 2], [3, 4], [5, 6]], ["x", None, "y"])


def test_nan_among_text_labels_is_no_label(tmp_path):
    text = '{"a": 1, "label": "x"}\n{"a": 1, "label": NaN}'
    assert read_table(written(tmp_path, "d.jsonl", text)).labels == ["x", None]


def test_fields_that_a_features_object_hides_are_named(tmp_path):
    table = read_table(written(tmp_path, "d.jsonl", '{"km": 1, "features": {"gift": true}, "label": 1}'))
    assert table.names == ["gift"] and "'km'" in table.notes[0]


def test_arff_may_have_tabs_and_dates(tmp_path):
    head = '@attribute a date "dd.MM.yyyy"\n@attribute b date\n@attribute c {x,y}\n@data\n'
    table = read_table(written(tmp_path, "d.arff", head + "19.01.2026\t2026-01-19T10:00:00\tx\n"))
    assert table.rows() == [{"a": "2026-01-19T00:00:00", "b": "2026-01-19T10:00:00"}]


def test_a_topics_dump_is_read_under_any_name_unless_it_holds_late_labels(tmp_path):
    path = tmp_path / "dump"
    records = '{"id": 1, "features": {"a": 2}}\n{"id": 2, "features": {}, "label": "x"}\n'
    path.write_text(records)
    assert read_table(path).rows() == [{"a": 2}, {}]
    path.write_text(records + '{"id": 1, "label": "x"}\n')
    with pytest.raises(TableError, match="record 3 is a late label"):
        read_table(path)


@pytest.mark.parametrize("name", ["d.jsonl", "d.arff", "d.csv", "d.parquet"])
def test_any_file_is_read_or_refused(tmp_path, name):
    rng, path, read = random.Random(0), tmp_path / name, 0
    pq.write_table(pa.table({"a": [1.5, None], "b": ["x", "y"], "label": [0, 1]}), tmp_path / "sound.parquet")
    sound = {
        "d.arff": (ARFF + "1,1,no\n2.5,'very dull',yes\n").encode(),
        "d.csv": "day;sum;label\n19.01.2026;1.234,5 €;x\n20.01.2026 10:00;(2,5 €);\n".encode(),
        "d.parquet": (tmp_path / "sound.parquet").read_bytes(),
    }
    for _ in range(300):
        if name in sound:
            data = bytearray(sound[name])
            data[rng.randrange(len(data))] = rng.choice(b"\0\n\t ,;.'\"{}?-09a")
        else:
            fields = ("a", "features", "id", "labels", "label")
            records = [{"label": 1} | {f: arbitrary(rng) for f in rng.sample(fields, 2)} for _ in range(2)]
            data = "\n".join(map(json.dumps, records)).replace("\\ud", "d").encode()
        path.write_bytes(data)
        try:
            table = read_table(path)
            read += len(learn(Reading(table.kinds), table.batch())) == len(table.rows()) == len(table)
        except InputError:
            pass
    assert read > 20
