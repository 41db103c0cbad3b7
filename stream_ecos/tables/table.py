"""Features, labels and keys, in the shapes that models and producers take."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from stream_ecos.tables.values import as_text, fold


@dataclass(frozen=True)
class Table:
    features: pa.Table
    """Columns of float64, bool or string (a category). A null is a missing value."""
    labels: list[Any]
    """None where a row has no label."""
    keys: list[str | None] | None = None
    others: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    """The columns that were dropped, or used as label or key."""
    notes: tuple[str, ...] = ()
    """What the reader decided and the user should hear of."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        return self.features.column_names

    @cached_property
    def matrix(self) -> np.ndarray | None:
        """Rows by features, NaN where missing; None if a column holds categories."""
        if any(map(pa.types.is_string, self.features.schema.types)):
            return None
        numbers = [column.cast(pa.float64()).combine_chunks() for column in self.features.columns]
        batch = pa.RecordBatch.from_arrays(numbers, self.names)
        return batch.to_tensor(null_to_nan=True).to_numpy()

    @cached_property
    def unnamed(self) -> bool:
        """Whether the rows are plain vectors: numeric columns called 0, 1, ..."""
        return self.names == [str(i) for i in range(len(self.names))] and self.matrix is not None

    def column(self, name: str) -> list[str | None] | None:
        """A column as text, whether a feature or not; None if the file has none of that name."""
        columns = dict(zip(self.names, self.features.columns, strict=True)) | self.others
        return next((as_text(c).to_pylist() for n, c in columns.items() if fold(n) == fold(name)), None)

    def take(self, rows: Sequence[int]) -> "Table":
        """The features, labels and keys of `rows`, in that order."""
        keys = self.keys and [self.keys[row] for row in rows]
        return Table(self.features.take(np.asarray(rows, int)), [self.labels[row] for row in rows], keys)

    def rows(self, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        """One dict for each row, without its missing values."""
        part = self.features[start:stop]
        names = self.names
        columns = [
            column.to_pylist() if column.null_count else column.to_numpy().tolist() for column in part.columns
        ]
        rows = zip(*columns, strict=True)
        if any(column.null_count for column in part.columns):
            return [{n: v for n, v in zip(names, row, strict=True) if v is not None} for row in rows]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def frame(self, start: int = 0, stop: int | None = None) -> nw.DataFrame | np.ndarray:
        """Rows for an estimator's batch methods, under the names that they would have on a topic."""
        if self.unnamed and self.matrix is not None:
            return self.matrix[start:stop]
        return nw.from_native(self.features[start:stop], eager_only=True)
