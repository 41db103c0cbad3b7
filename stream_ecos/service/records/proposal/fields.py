"""How each field of the sampled rows would be read, and which of them deserve a warning."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_ecos.learners.tasks import Task
from stream_ecos.rows import Reading
from stream_ecos.service.records.proposal.layout import ID_NAME

_FEWEST_ROWS = 20
_FEWEST_OF_A_CLASS = 5
_GIVES_AWAY = 0.98
_CODE_NAME = re.compile(r"(?i)(^|[._ -])(code|zip|postcode|zipcode|mcc|sku)$")
_TIME_NAME = re.compile(r"(?i:(^|[._ -])(at|ts|time|timestamp|date)(_[mun]?s)?)$|[a-z](At|Time|Date)$")


@dataclass(frozen=True)
class FieldSample:
    name: str
    kind: str
    values: list[Any]
    """One for each row, with None for a gap."""

    @property
    def present(self) -> list[Any]:
        return [value for value in self.values if value is not None]

    @property
    def gaps(self) -> float:
        return 1 - len(self.present) / len(self.values)

    @property
    def examples(self) -> list[Any]:
        return [value for value, _ in Counter(self.present).most_common(3)]

    def looks_like_an_id(self) -> bool:
        """It never repeats, and is no measurement: a category, or a counter."""
        present = self.present
        if len(present) < _FEWEST_ROWS or len(set(present)) < len(present):
            return False
        counts_up = all(type(value) is int for value in present) and present == sorted(present)
        return self.kind == "category" or (self.kind == "number" and counts_up)


def columns_of(rows: list[dict[Any, Any]]) -> dict[str, list[Any]]:
    """Of flat rows."""
    columns: dict[str, list[Any]] = {}
    for i, row in enumerate(rows):
        for name, value in row.items():
            if str(name) not in columns:
                columns[str(name)] = [None] * len(rows)
            columns[str(name)][i] = None if value == "" or value != value else value
    return columns


def kinds_to_declare(columns: dict[str, list[Any]]) -> dict[str, str]:
    """Numbers whose names and sizes say that they are times or codes. A model cannot infer that."""
    kinds = {}
    for name, column in columns.items():
        values = [value for value in column if value is not None]
        if not values or not all(type(value) in (int, float) for value in values):
            continue
        if _TIME_NAME.search(name) and any(
            all(5e8 < v / unit < 5e9 for v in values) for unit in (1, 1e3, 1e6)
        ):
            kinds[name] = "time"
        elif (ID_NAME.search(name) or _CODE_NAME.search(name)) and all(
            type(value) is int for value in values
        ):
            kinds[name] = "category"
    return kinds


def read_fields(
    rows: list[dict[Any, Any]], columns: dict[str, list[Any]], kinds: dict[str, Any]
) -> tuple[list[FieldSample], list[str]]:
    """The fields with the kinds that a model would give them, and the notes that it would make."""
    reading = Reading(kinds)
    for _ in reading.many(rows, np.ones(len(rows), bool)):
        pass
    found = {str(name): kind for name, kind in reading.kinds.items()}
    return [
        FieldSample(name, found.get(name, "-"), values) for name, values in columns.items()
    ], reading.notes


def gives_label_away(field: FieldSample, labels: list[Any], task: Task) -> bool:
    """Whether a small tree on this field alone, gaps included, predicts nearly all labels that it was not shown."""
    from sklearn.metrics import balanced_accuracy_score, r2_score
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    counts = Counter(labels)
    rows = [
        i
        for i, label in enumerate(labels)
        if label is not None and (counts[label] >= _FEWEST_OF_A_CLASS or not task.has_classes)
    ]
    if len(rows) < _FEWEST_ROWS or len({labels[i] for i in rows}) < 2 or field.kind == "ignore":
        return False
    x = _as_numbers([field.values[i] for i in rows], field.kind)[:, None]
    y = np.array([labels[i] for i in rows])
    if task.has_classes:
        y = np.unique(y, return_inverse=True)[1]
        tree, score = DecisionTreeClassifier(max_leaf_nodes=64, random_state=0), balanced_accuracy_score
    else:
        tree, score = DecisionTreeRegressor(max_leaf_nodes=256, random_state=0), r2_score
    order, guesses = np.argsort(y, kind="stable"), np.zeros_like(y)
    for shown, hidden in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        guesses[hidden] = tree.fit(x[shown], y[shown]).predict(x[hidden])
    return bool(score(y, guesses) >= _GIVES_AWAY)


def _as_numbers(values: list[Any], kind: str) -> np.ndarray:
    """Ranks, with gaps first. Other values than numbers are in an order that owes nothing to the rows' own."""
    numbers = kind == "number" and all(isinstance(value, int | float | None) for value in values)
    ranks = {
        value: rank for rank, value in enumerate(sorted(set(values) - {None}, key=None if numbers else str))
    }
    return np.array([ranks.get(value, -len(values)) for value in values], float)
