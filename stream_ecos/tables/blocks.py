"""Rows under dotted names, held in either of two ways behind the same methods."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from stream_ecos.rows import flatten
from stream_ecos.rows.nesting import WordSet
from stream_ecos.tables.spelling import typed


@dataclass(frozen=True)
class Columns:
    """From a format that has columns. Those of CSV are all text."""

    data: pa.Table

    @property
    def names(self) -> list[str]:
        return self.data.column_names

    def column(self, name: str) -> list[Any]:
        return self.data[name].to_pylist() if name in self.names else [None] * len(self.data)

    def select(self, names: Mapping[str, str]) -> "Columns":
        """Only these columns, under their new names."""
        return Columns(self.data.select(list(names)).rename_columns(list(names.values())))

    def take(self, rows: Sequence[int] | np.ndarray) -> "Columns":
        is_run = isinstance(rows, range) and rows.step == 1
        return Columns(
            self.data.slice(rows[0], len(rows)) if is_run and rows else self.data.take(np.asarray(rows, int))
        )

    def dicts(self, as_text: Collection[str]) -> list[dict[str, Any]]:
        names = self.names
        columns = [
            c if name in as_text else typed(c) for name, c in zip(names, self.data.columns, strict=True)
        ]
        if all(pa.types.is_floating(column.type) for column in columns):
            matrix = np.stack([column.to_numpy() for column in columns], axis=1)
            if np.isfinite(matrix).all():
                return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return Records([flatten(dict(zip(names, row, strict=True))) for row in rows]).dicts(as_text)


@dataclass(frozen=True)
class Records:
    """From a format in which each row names its own fields, and may give them any type."""

    data: list[dict[str, Any]]

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.data)))

    def column(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.data]

    def select(self, names: Mapping[str, str]) -> "Records":
        return Records(
            [{names[name]: value for name, value in row.items() if name in names} for row in self.data]
        )

    def take(self, rows: Sequence[int] | np.ndarray) -> "Records":
        return Records([self.data[row] for row in rows])

    def dicts(self, as_text: Collection[str]) -> list[dict[str, Any]]:
        return [
            {
                n: v.words() if type(v) is WordSet else v
                for n, v in row.items()
                if v is not None and v == v != ""
            }
            for row in self.data
        ]


Block: TypeAlias = Columns | Records


def joined(blocks: Sequence[Any]) -> Block:
    if isinstance(blocks[0], Records):
        return Records([row for block in blocks for row in block.data])
    return Columns(
        pa.concat_tables([block.data for block in blocks], promote_options="permissive").combine_chunks()
    )
