"""Labelled rows kept in order: a window, or what a challenger has yet to learn."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_ecos.learners.contract import Rows


def as_mapping(row: Any) -> Mapping[Any, Any]:
    return dict(enumerate(row.tolist())) if isinstance(row, np.ndarray) else row


def take(rows: Rows, positions: Sequence[int]) -> Rows:
    """Copies of some rows, so that the caller may reuse its own."""
    return rows[list(positions)] if isinstance(rows, np.ndarray) else [dict(rows[i]) for i in positions]


class Chunk(NamedTuple):
    rows: Rows
    labels: list[Any]
    groups: list[Hashable]

    def cut(self, part: slice) -> "Chunk":
        return Chunk(self.rows[part], self.labels[part], self.groups[part])


class Journal:
    def __init__(self) -> None:
        self._chunks: deque[Chunk] = deque()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        if not self._chunks:
            return 0
        row = self._chunks[0].rows[0]
        return self._length * (row.nbytes if isinstance(row, np.ndarray) else 70 * len(row))

    def append(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)
        self._length += len(chunk.labels)

    def pop(self, most: int) -> Chunk:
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
        widths = {chunk.rows.shape[1] if isinstance(chunk.rows, np.ndarray) else None for chunk in chunks}
        rows: Rows
        if len(widths) == 1 and None not in widths:
            rows = np.concatenate([np.asarray(chunk.rows) for chunk in chunks])
        else:
            rows = [as_mapping(row) for chunk in chunks for row in chunk.rows]
        return Chunk(
            rows, [y for chunk in chunks for y in chunk.labels], [g for chunk in chunks for g in chunk.groups]
        )
