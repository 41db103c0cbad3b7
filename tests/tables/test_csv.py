import bz2
import gzip
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ecos.tables import TableError, delimited, read_parts, read_table

CLEAN = "a,b,colour,label\n1.5,2000,red,yes\n-0.25,,blue,no\n3,40,red,yes\n"
ROWS = [
    {"a": 1.5, "b": 2000, "colour": "red"},
    {"a": -0.25, "colour": "blue"},
    {"a": 3, "b": 40, "colour": "red"},
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and thousands points": EUROPEAN.replace("2000", "2.000"),
    "decimal commas and thousands gaps": EUROPEAN.replace("2000", "2\u202f000"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
    "thousands commas": CLEAN.replace("2000", '"2,000"'),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "aligned with spaces": "".join(
        "".join(f"{cell or 'NA':^9}" for cell in line.split(",")) + "\r\n" for line in CLEAN.splitlines()
    ),
    "spaces and an empty cell": CLEAN.replace(",", " "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n   \n"),
    "bare separators": ",,,\n" + CLEAN.replace("no\n", "no\n,,,\n,,\n , , , \n") + ",,,,,,\n" * 9,
    "title": "Survey, 2026\n\n" + CLEAN,
    "padded title": "Survey,,,\nExported,2026-01-02,,\n,,,\n" + CLEAN,
    "title with another separator": "Survey, first wave, all sites\n" + EUROPEAN,
    "group names": "size,size,look,outcome\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "capital label": CLEAN.replace("label", "Label"),
    "padded cells": CLEAN.replace(",", " ,\u00a0"),
    "padded quotes": CLEAN.replace(",", ", ").replace("red", '"red"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "trailing separator on the header": CLEAN.replace("label", "label,"),
    "header repeated": CLEAN.replace("no\n", "no\na,b,colour,label\n"),
    "currency": CLEAN.replace("1.5", "$1.5").replace("-0.25", "-$0.25").replace("3,", "$3,"),
    "units": EUROPEAN.replace("2000", "2 000\u00a0kg").replace("40", "40\u00a0kg"),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "negatives in brackets": CLEAN.replace("1.5", "$1.5").replace("-0.25", "($0.25)").replace("3,", "$3,"),
    "trailing minus": EUROPEAN.replace("-0,25", "0,25-"),
    "exponents": CLEAN.replace("2000", "+2E3"),
    **{f"{word} as missing": CLEAN.replace(",,", f",{word},") for word in ("NA", "NaN", "#N/A", "?", "inf")},
}

REFUSED = {
    "": "it is empty",
    "a,label\n": "no rows",
    "1,2,x\n3,4,y\n": "no header",
    "a,b,class\n1,2,x\n": "no column 'label'; with --label, choose one of 'a', 'b', 'class'",
    "a,a,label\n1,2,x\n": "more than one column is called 'a'",
    "label\nx\n": "two or more columns",
    CLEAN + "1,2\n": "line 5 has 2 cell(s)",
    CLEAN + "1,2,red,no,5\n": "line 5 has 5 cell(s)",
    "a,label\n1,5,x\n2,5,y\n": "header names 2 columns but the rows have 3",
    'a,label\n"1,234",x\n"2,500",y\n': "may mean 1234 or 1.234",
    "a,label\n01/02/2026,x\n03/02/2026,y\n": "may have the day or the month first",
    "0 1:68.05 2:42.4\n1 1:3 2:1\n": "libsvm",
    CLEAN.replace(",no", ',"no'): "line 3 opens a quote",
    "a,label\n1,2\n2,inf\n": "not a finite number",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(read, form):
    table = read(FORMS[form])
    assert (table.rows(), table.labels) == (ROWS, ["yes", "no", "yes"])


@pytest.mark.parametrize(("name", "squeeze"), [("d.csv.gz", gzip), ("D.CSV.GZ", gzip), ("d.tsv.bz2", bz2)])
def test_compressed_files_are_read(read, name, squeeze):
    assert read(squeeze.compress(CLEAN.encode()), name).rows() == ROWS


@pytest.mark.parametrize("content", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(read, content):
    with pytest.raises(TableError, match=f"data.csv.*{re.escape(REFUSED[content])}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (CLEAN.encode("utf-16"), "d.csv", "not UTF-8"),
        (("a,label\n" + "1,x\n" * 5000 + "2,é\n").encode("cp1252"), "d.csv", "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "d.csv.gz", "damaged"),
        (b"PK", "d.xlsx", "a spreadsheet.*save it as CSV"),
        (b"Obj", "d.avro", "not read \\(.avro"),
    ],
)
def test_unreadable_bytes_are_refused(read, content, name, cause):
    with pytest.raises(TableError, match=cause):
        read(content, name)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("0|1.0|", [0, 1, None]),
        ("0.5|2", [0.5, 2.0]),
        ("\N{MINUS SIGN}1|1", [-1, 1]),
        ("1-|1|(2)", ["1-", "1", "(2)"]),
        ("007|7", ["007", "7"]),
        ("TRUE|false", [True, False]),
        ("NA|None|EU", ["NA", "None", "EU"]),
        ("1|2|none", ["1", "2", "none"]),
        ("e\u0301|é", ["é", "é"]),
    ],
)
def test_labels_keep_their_meaning(read, cells, labels):
    found = read("a,label\n" + "".join(f"1,{cell}\n" for cell in cells.split("|"))).labels
    assert [(label, type(label)) for label in found] == [(label, type(label)) for label in labels]


def test_cells_that_are_no_numbers_stay_as_they_are(read):
    table = read("doors;b;label\n2;1,5;x\n4;#DIV/0!;x\n5more;2,5;y\n007;3;y\n")
    assert table.batch().to_pydict() == {
        "doors": ["2", "4", "5more", "007"],
        "b": ["1.5", "#DIV/0!", "2.5", "3"],
    }


@pytest.mark.parametrize(
    "dates",
    [
        "19.01.2026|02.03.2026",
        "19/01/2026|2/3/2026",
        "1/19/26|3/2/26",
        "2026/01/19|2026/03/02",
        "19-Jan-2026|2-Mar-2026",
        "Jan 19, 2026|Mar 2, 2026",
    ],
)
def test_local_dates_are_rewritten(read, dates):
    table = read("day;label\n" + "".join(f"{date};x\n" for date in dates.split("|")))
    assert table.values("day") == ["2026-01-19 00:00:00", "2026-03-02 00:00:00"]


def test_between_semicolons_a_comma_is_the_decimal_mark_unless_a_column_shows_otherwise(read):
    table = read("a;b;label\n5,100;1,400;x\n4,900;12,250;y\n")
    assert table.rows() == [{"a": 5.1, "b": 1.4}, {"a": 4.9, "b": 12.25}]
    assert len(table.notes) == 1 and "decimal marks" in table.notes[0]
    assert read("a;b;label\n5,100;1.5;x\n").rows() == [{"a": 5100, "b": 1.5}]


@pytest.fixture
def short_parts(monkeypatch):
    for name in ("_HEAD_LINES", "_PART_LINES", "_PART_CHARACTERS"):
        monkeypatch.setattr(delimited, name, 3)


@pytest.mark.parametrize(
    "form", ["clean", "decimal commas and thousands points", "header repeated", "units", "blank lines"]
)
def test_a_file_reads_the_same_in_many_parts(read, short_parts, monkeypatch, form):
    monkeypatch.setattr(delimited, "_HEAD_LINES", 9)
    header, body = FORMS[form].lstrip().split("\n", 1)
    assert read(f"{header}\n{body * 5}").rows() == ROWS * 5


def test_a_part_ends_only_between_rows_and_errors_keep_their_line(read, short_parts):
    text = "a,label\n" + '1,x\n"p\nq\nr\ns",y\n' * 4
    assert read(text).values("a") == ["1", "p\nq\nr\ns"] * 4
    with pytest.raises(TableError, match="line 22 has 1 cell"):
        read(text + "5\n")


def test_the_first_rows_are_read_without_the_rest(tmp_path, short_parts):
    (tmp_path / "d.csv").write_bytes(b"a,label\n" + b"1,x\n" * 50_000 + b"\xff")
    assert [len(part) for part in read_parts(tmp_path / "d.csv", rows=7)] == [3, 3, 1]


def test_columns_are_named_in_any_case(read):
    table = read(CLEAN, label="COLOUR", key="Label", drop=["A"], categories=["B"])
    assert (table.labels, table.keys) == (["red", "blue", "red"], ["yes", "no", "yes"])
    assert table.rows() == [{"b": "2000"}, {}, {"b": "40"}]
    assert table.column("a") == ["1.5", "-0.25", "3"]


def test_the_matrix_has_nan_for_missing(read):
    np.testing.assert_array_equal(read("a,b,label\n1,1,x\n,0,y\n").matrix, [[1, 1], [np.nan, 0]])
    assert read(CLEAN).matrix is None


def test_an_unnamed_first_column_is_an_index_and_no_feature(read):
    table = read(',a,label\n0,"x\ny",p\n1,z,q\n')
    assert table.rows() == [{"a": "x\ny"}, {"a": "z"}]
    assert "is an index" in table.notes[0]


def test_a_label_called_label_does_not_become_the_header(read):
    with pytest.raises(TableError, match="no column 'label'"):
        read("a,kind\n1,x\n2,label\n3,y\n")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*',;\t\n\r" .1a', "label", "\n1,2\n", "a,label\n", "é", "\0"]), max_size=20))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces), "utf-8")
    try:
        table = read_table(path)
    except TableError as error:
        assert "any.csv" in str(error)
    else:
        assert len(table.rows()) == len(table) > 0


def test_a_zip_is_read_only_if_it_holds_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("march.csv", CLEAN)
        archive.writestr("__MACOSX/._march.csv", "resource fork")
    assert read_table(tmp_path / "d.zip").rows() == ROWS
    with zipfile.ZipFile(tmp_path / "d.zip", "a") as archive:
        archive.writestr("april.csv", CLEAN)
    with pytest.raises(TableError, match=re.escape("holds 'march.csv', 'april.csv'")):
        read_table(tmp_path / "d.zip")


def test_columns_are_listed_with_commas_unless_one_has_that_name(tmp_path):
    (tmp_path / "d.csv").write_text("a;b;c;a,c;label\n1;2;3;4;x\n")
    assert read_table(tmp_path / "d.csv", drop=["a, b"]).names == ["c", "a,c"]
    assert read_table(tmp_path / "d.csv", drop=["a,c"]).names == ["a", "b", "c"]
