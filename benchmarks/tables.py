"""Printing a benchmark's table, and writing it into the manual.

With `UPDATE_DOCS=1` in the environment, a table replaces the one under `<!-- table: TITLE -->` in docs/benchmarks.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table as its rows are worked out. Give a cell as text to choose its format."""
    print(f"\n### {title}\n\n{_line(header)}|{'---|' * len(header)}", flush=True)
    body = []
    for row in rows:
        body.append([_cell(value) for value in row])
        print(_line(body[-1]), end="", flush=True)
    if os.environ.get("UPDATE_DOCS") == "1":
        write_table(PAGES, title, header, body)


def write_table(folder: Path, title: str, header: Sequence[str], body: list[list[str]]) -> None:
    """Columns that start with a digit are set to the right."""
    marker = f"<!-- table: {title} -->\n"
    pages = [page for page in folder.glob("*.md") if marker in page.read_text("utf-8")]
    if len(pages) != 1:
        raise SystemExit(f"expected one page in {folder} with {marker.strip()}, but there are {len(pages)}")
    numeric = [all(re.match(r"[-+*]*(\d|$)", row[i]) for row in body) for i in range(len(header))]
    rule = "".join("--:|" if right else "---|" for right in numeric)
    before, _, after = pages[0].read_text("utf-8").partition(marker)
    table = f"{_line(header)}|{rule}\n{''.join(map(_line, body))}"
    pages[0].write_text(before + marker + table + re.sub(r"\A(\|.*\n)*", "", after), "utf-8")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}"
    return f"{value:,}" if type(value) is int else str(value)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"
