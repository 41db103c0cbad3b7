"""Labelled rows kept in order: a window, or what a challenger has yet to learn."""

import datetime
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from stream_ecos.learners.contract import Learner, Numbers, Rows

_UNCHANGING = frozenset([float, int, str, bool, type(None), bytes, datetime.datetime])


def as_mapping(row: Any) -> Mapping[Any, Any]:
    """A vector's values are named 0, 1, ..."""
    row = np.frombuffer(row) if isinstance(row, bytes) else row
    row = row.tolist() if isinstance(row, np.ndarray) else row
    return dict(enumerate(row)) if isinstance(row, list | tuple) else row


def detached(value: Any) -> Any:
    """A row or a value that stays as it is when the caller reuses its own."""
    if type(value) is dict or isinstance(value, Mapping):
        if _UNCHANGING.issuperset(map(type, value.values())):
            return dict(value)
        return {name: part if type(part) in _UNCHANGING else detached(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _UNCHANGING.issuperset(map(type, value)) else list(map(detached, value))
    return value.copy() if isinstance(value, np.ndarray | set | bytearray) else value


def sliceable(X: Any) -> Any:
    """Any batch as an array or a list of mappings."""
    if hasattr(X, "columns"):
        return nw.from_native(X).rows(named=True)
    if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
        return list(X)
    return np.asarray(X, object if isinstance(X, list) else None)


def take(rows: Rows, positions: Sequence[int]) -> Rows:
    """Copies of some rows."""
    return rows[list(positions)] if isinstance(rows, np.ndarray) else [detached(rows[i]) for i in positions]


class LabelledRows(NamedTuple):
    rows: Rows
    labels: list[Any]
    weights: np.ndarray
    delays: np.ndarray
    groups: list[Hashable]

    @classmethod
    def of(
        cls,
        rows: Rows,
        labels: Sequence[Any],
        weights: Numbers | None = None,
        delays: Numbers | None = None,
        groups: Sequence[Hashable] | None = None,
    ) -> "LabelledRows":
        count = len(labels)
        return cls(
            rows,
            list(labels),
            np.ones(count) if weights is None else np.asarray(weights, float),
            np.zeros(count, np.int64) if delays is None else np.asarray(delays, np.int64),
            [None] * count if groups is None else list(groups),
        )

    def cut(self, part: slice) -> "LabelledRows":
        return LabelledRows._make(column[part] for column in self)

    def take(self, positions: Sequence[int]) -> "LabelledRows":
        """Copies of some of the rows."""
        labels, groups = [self.labels[i] for i in positions], [self.groups[i] for i in positions]
        at = list(positions)
        return LabelledRows(take(self.rows, at), labels, self.weights[at], self.delays[at], groups)

    def teach(self, model: Learner) -> None:
        model.learn(self.rows, self.labels, self.weights, self.delays if self.delays.any() else None)


class Journal:
    def __init__(self) -> None:
        self._chunks: deque[LabelledRows] = deque()
        self._length = 0
        self.complete = True
        """False once rows have been given up."""

    def __len__(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        if not self._chunks:
            return 0
        row = self._chunks[0].rows[0]
        return self._length * (
            memoryview(row).nbytes if isinstance(row, bytes) else getattr(row, "nbytes", 70 * len(row))
        )

    def append(self, chunk: LabelledRows, most: float = np.inf) -> None:
        """Keep a copy of these rows. If that would make more than `most`, give up all rows for good."""
        if self._length + len(chunk.labels) > most:
            self._chunks, self._length, self.complete = deque(), 0, False
        if self.complete:
            self._chunks.append(chunk.take(range(len(chunk.labels))))
            self._length += len(chunk.labels)

    def pop(self, most: int) -> LabelledRows:
        """Remove the oldest rows, up to `most`: an array if all came as arrays of one width, otherwise mappings."""
        chunks = []
        while self._chunks and most > 0:
            chunk = self._chunks.popleft()
            if len(chunk.labels) > most:
                self._chunks.appendleft(chunk.cut(slice(most, None)))
                chunk = chunk.cut(slice(most))
            chunks.append(chunk)
            most -= len(chunk.labels)
            self._length -= len(chunk.labels)
        if not chunks:
            return LabelledRows.of([], [])
        parts, labels, weights, delays, groups = zip(*chunks, strict=True)
        widths = {part.shape[1] if isinstance(part, np.ndarray) else None for part in parts}
        alike = len(widths) == 1 and None not in widths
        rows: Rows = np.concatenate(parts) if alike else [as_mapping(row) for row in chain(*parts)]
        return LabelledRows(
            rows, [*chain(*labels)], np.concatenate(weights), np.concatenate(delays), [*chain(*groups)]
        )
