"""Sampling a stream's rows and answers, and saying which of them have shifted."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby
from reprlib import repr as brief
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_ecos.learners.contract import Rows
from stream_ecos.learners.drift import baselines as B
from stream_ecos.learners.tasks import Task
from stream_ecos.rows import Reading, notes
from stream_ecos.rows.cells import HUGE, SHORT_CODE, category_cell, present

STRIDE = 7
"""One row in so many is sampled."""
WINDOW = 96
"""Samples that are compared with the baseline."""
PAUSE = 32
"""The fewest new samples between two comparisons."""
FIRST_BASELINE, FULL_BASELINE = 128, 512
ALARM = 5.5
"""Standard errors."""
MOST_COLUMNS = 1024
SETTLING_ROWS = 5000
"""A new model's answers change as it learns, so their baseline starts after so many."""
_LATEST = 8
_ANSWERS = 0
"""The column of the answers. The reading's columns follow it."""

Kind = Literal["values", "gaps", "categories", "vanished", "answers"]


class Drift(NamedTuple):
    field: str | None
    """None for the answers."""
    kind: Kind
    detail: str


@contextmanager
def _without_notes() -> Iterator[None]:
    """The models' own readings make the same remarks."""

    def refuse(_: logging.LogRecord) -> bool:
        return False

    notes.log.addFilter(refuse)
    try:
        yield
    finally:
        notes.log.removeFilter(refuse)


class DriftWatch:
    """Pools all the rows that it is shown. A field that has drifted raises one alarm, and takes a new baseline."""

    def __init__(self, task: Task, kinds: Mapping[Any, str] | None = None) -> None:
        self._quantities = "mae" in task.score_names
        self._reading = Reading(kinds, MOST_COLUMNS, terms=False)
        self._baselines = B.Baselines()
        self._rows = self._answered = self._samples = 0
        self._waiting: list[Rows] = []
        self._predictions: list[Any] = []
        self._history = np.empty((0, 0))
        """Columns by the latest samples."""
        self._starts = np.zeros(0, np.int64)
        """The sample at which each column's baseline starts."""
        self._texts: dict[int, dict[int, str]] = {}
        """For each column, the names of its baseline's categories."""
        self._labels: dict[Any, float] = {}

    def note(self, rows: Rows, predictions: Sequence[Any]) -> None:
        sampled = slice(-self._rows % STRIDE, None, STRIDE)
        self._rows += len(predictions)
        if chosen := predictions[sampled]:
            self._waiting.append(rows[sampled])
            self._predictions += chosen

    def alarms(self) -> list[Drift]:
        """Look at what has been noted. Once all baselines are full, only its last window is read."""
        if len(self._predictions) < PAUSE:
            return []
        waiting, predictions, self._waiting, self._predictions = self._waiting, self._predictions, [], []
        rows: Any = waiting[0] if len(waiting) == 1 else _joined(waiting)
        found: list[Drift] = []
        start = 0
        while start < len(predictions):
            self._answered += STRIDE * sum(one is not None for one in predictions[start : start + WINDOW])
            if len(self._starts) and self._baselines.table["rows"][1:].min(initial=np.inf) >= FULL_BASELINE:
                start = max(start, len(predictions) - WINDOW)
            own = slice(start, start := start + WINDOW)
            self._read(rows[own], predictions[own])
            self._take_baselines()
            found += self._compare()
        return found

    def _read(self, rows: Rows, predictions: list[Any]) -> None:
        with _without_notes():
            pieces = list(self._reading.many(rows, np.ones(len(predictions), bool)))
        width = max(self._reading.width + 1, len(self._starts))
        if new := width - len(self._starts):
            self._baselines.widen(width)
            self._starts = np.append(self._starts, [self._samples + WINDOW * bool(self._samples)] * new)
            self._history = np.pad(self._history, ((0, new), (0, 0)), constant_values=np.nan)
        cells = np.full((width, len(predictions)), np.nan)
        self._samples += len(predictions)
        for piece in pieces:
            cells[1 : 1 + piece.cells.shape[1], piece.start : piece.stop] = piece.cells.T
            for column in piece.clear:
                self._restart(column + 1)
        if self._answered < SETTLING_ROWS:
            self._restart(_ANSWERS)
        elif self._quantities:
            cells[_ANSWERS] = np.array(predictions, float)
        else:
            self._labels = {one: category_cell(str(one)) for one in set(predictions) - {None}}
            cells[_ANSWERS] = [self._labels.get(one, np.nan) for one in predictions]
        full = self._baselines.table["rows"].min() >= FULL_BASELINE
        self._history = np.hstack([self._history[:, -(WINDOW if full else WINDOW + FULL_BASELINE) :], cells])

    def _restart(self, column: int) -> None:
        self._baselines.table[column], self._starts[column] = 0, self._samples

    def _take_baselines(self) -> None:
        """A baseline doubles until it is full, from samples that have left the window."""
        have, ready = self._baselines.table["rows"], self._samples - WINDOW - self._starts
        due = np.flatnonzero((have < FULL_BASELINE) & (ready >= np.maximum(2 * have, FIRST_BASELINE)))
        for column in due.tolist():
            size = min(max(2 * int(have[column]), FIRST_BASELINE), FULL_BASELINE)
            first = max(-WINDOW - int(ready[column]), -self._history.shape[1])
            self._baselines.take(column, self._history[column, first:][:size].copy())
            codes = (self._baselines.table["knots"][column].view(np.int64) & SHORT_CODE).tolist()
            texts = self._texts.get(column, {}) | self._known_texts(column)
            self._texts[column] = {code: texts[code] for code in codes if code in texts}
        if len(self._reading.texts) > 20_000:
            self._reading.texts = dict(list(self._reading.texts.items())[-5000:])

    def _known_texts(self, column: int) -> dict[int, str]:
        if column != _ANSWERS:
            return self._reading.texts if self._baselines.table["categorical"][column] else {}
        return {
            int(np.float64(cell).view(np.int64)) & SHORT_CODE: str(one) for one, cell in self._labels.items()
        }

    def _compare(self) -> Iterator[Drift]:
        sizes, means = self._baselines.departures(self._history[:, -WINDOW:])
        sizes[_ANSWERS, B.GAP] = 0.0
        for column in np.flatnonzero(sizes.max(axis=1) >= ALARM).tolist():
            mark = min(int(sizes[column].argmax()), B.OTHER)
            kind, how = self._described(column, mark, float(means[column, mark]))
            if column == _ANSWERS:
                yield Drift(None, "answers", f"The model's output {how}.")
            else:
                name = str(self._reading.names[column - 1])
                yield Drift(name, kind, f"Field {name!r} {how}.")
            self._restart(column)

    def _described(self, column: int, mark: int, share: float) -> tuple[Kind, str]:
        baseline, cells = self._baselines.table[column], self._history[column, -WINDOW:]
        before = baseline["means"][mark]
        if mark == B.GAP:
            if share > before and not present(cells[-max(_LATEST, int(4 / (1.01 - before))) :].copy()).any():
                return "vanished", f"has vanished: {1 - before:.0%} of rows had it"
            return "gaps", f"is missing from {share:.0%} of the latest rows, against {before:.0%} before"
        if mark >= B.FIRST_CATEGORY:
            what = "new or rare values make"
            if mark != B.OTHER:
                code = int(baseline["knots"].view(np.int64)[mark - B.FIRST_CATEGORY]) & SHORT_CODE
                what = f"{brief(self._texts[column].get(code, 'one value'))} makes"
            return (
                "categories",
                f"has shifted: {what} up {share:.0%} of the latest rows, against {before:.0%} before",
            )
        now = np.quantile(cells[np.abs(cells) < HUGE][-PAUSE:], [0.125, 0.875])
        low, high = baseline["knots"][[1, -2]]
        return (
            "values",
            f"has shifted: it mostly lies from {now[0]:.4g} to {now[1]:.4g}, against {low:.4g} to {high:.4g} before",
        )


def _joined(parts: list[Any]) -> Rows:
    if len(list(groupby(getattr(part, "shape", ())[1:] for part in parts))) == 1 and isinstance(
        parts[0], np.ndarray
    ):
        return np.concatenate(parts)
    return list(
        chain.from_iterable(
            [dict(enumerate(row)) for row in part.tolist()] if isinstance(part, np.ndarray) else part
            for part in parts
        )
    )
