import pytest

from benchmarks.tables import write_table


def test_a_table_replaces_only_the_one_under_its_title(tmp_path):
    page, other = tmp_path / "page.md", "<!-- table: Other -->\n| a |\n|---|\n| 1 |\n"
    page.write_text(f"Before.\n\n<!-- table: Rates -->\n| old |\n|---|\n| 0 |\n\nAfter.\n\n{other}")
    write_table(tmp_path, "Rates", ["Program", "Rate"], [["ours", "1,200"]])
    table = "| Program | Rate |\n|---|--:|\n| ours | 1,200 |\n"
    assert page.read_text() == f"Before.\n\n<!-- table: Rates -->\n{table}\nAfter.\n\n{other}"
    with pytest.raises(SystemExit, match="there are 0"):
        write_table(tmp_path, "Unknown", ["a"], [])
