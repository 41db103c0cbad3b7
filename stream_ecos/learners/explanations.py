"""Explanations as plain data and as text."""

from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A value that JSON can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _table(rows: list[dict[str, Any]]) -> str:
    cells = [list(rows[0])] + [
        [f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def as_text(report: dict[str, Any]) -> str:
    """A heading, and a table for each of the report's lists."""
    heading = f"Prediction: {report['prediction']!r}, novelty {report['novelty']:.2f}"
    tables = [_table(part) for part in report.values() if isinstance(part, list) and part]
    if "score" in report:
        heading += "" if report["score"] is None else f", score {report['score']:.6g}"
        tables = tables or ["No field is out of place."]
    return "\n\n".join([heading, *(tables or ["No node is comparable with this row."])])
