"""Features, labels and keys, in the shapes that models and producers take."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from stream_ecos.tables.blocks import Block, Columns, joined
from stream_ecos.tables.spelling import fold, typed


@dataclass(frozen=True)
class Table:
    """A file, or a part of one."""

    features: Block
    labels: list[Any]
    """None where a row has no label."""
    others: Block
    """The columns that were dropped, or used as label or key."""
    key: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The kinds that the user or the file has declared."""
    notes: tuple[str, ...] = ()
    """What the reader decided and the user should hear of."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        return self.features.names

    @cached_property
    def keys(self) -> list[str | None] | None:
        return self.column(self.key) if self.key else None

    @cached_property
    def unnamed(self) -> bool:
        """Whether the rows are plain vectors, with columns called 0, 1, ..."""
        return self.names == [str(i) for i in range(len(self.names))]

    def values(self, name: str) -> list[Any] | None:
        """A column as the file has it, whether a feature or not; None if the file has none of that name."""
        found = (
            (block, n) for block in (self.others, self.features) for n in block.names if fold(n) == fold(name)
        )
        return next((block.column(n) for block, n in found), None)

    def column(self, name: str) -> list[str | None] | None:
        """`values` as text."""
        values = self.values(name)
        return values and list(map(_text, values))

    def take(self, rows: Sequence[int] | np.ndarray) -> "Table":
        labels = [self.labels[row] for row in rows]
        return replace(self, features=self.features.take(rows), labels=labels, others=self.others.take(rows))

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each row, as a producer would send it: numbers as numbers, and nothing for a missing value."""
        return self.features.dicts([name for name, kind in self.kinds.items() if kind != "number"])

    @cached_property
    def matrix(self) -> np.ndarray | None:
        """Rows by features, NaN where missing, if the file has columns and all are numbers."""
        if not isinstance(self.features, Columns) or self.kinds:
            return None
        columns = [typed(column) for column in self.features.data.columns]
        if not all(pa.types.is_floating(column.type) for column in columns):
            return None
        return np.stack([column.to_numpy() for column in columns], axis=1, dtype=np.float64)

    def vectors(self) -> list[list[Any]]:
        """`rows` without their names, and with None for a missing value."""
        return [list(map(row.get, self.names)) for row in self.rows()]

    def batch(self) -> Any:
        """The raw rows for a model, under the names that they would have on a topic."""
        if not self.unnamed:
            return self.features.data
        return [dict(enumerate(row)) for row in self.vectors()] if self.matrix is None else self.matrix

    @classmethod
    def joining(cls, parts: Sequence["Table"]) -> "Table":
        return replace(
            parts[-1],
            features=joined([part.features for part in parts]),
            labels=[label for part in parts for label in part.labels],
            others=joined([part.others for part in parts]),
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )


def _text(value: Any) -> str | None:
    if value is None or value == "" or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower() if isinstance(value, bool) else unicodedata.normalize("NFC", str(value))
