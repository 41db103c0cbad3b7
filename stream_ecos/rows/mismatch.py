"""Noticing rows that cannot be meant for a model, since all of its features would look missing."""

import difflib
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.rows.fields import Fields
from stream_ecos.rows.kernels.layout import IGNORE
from stream_ecos.rows.nesting import flatten


def mismatch(fields: Fields, names: Iterable[Any], what: str = "row") -> str:
    known = {str(field.name).lower(): field.name for field in fields.members[:200] if field.kind != IGNORE}
    for name in map(str, islice(names, 20)):
        if near := difflib.get_close_matches(name.lower(), known, 1, 0.5):
            return f"the {what} has none of the model's features; is {name!r} meant to be {known[near[0]]!r}?"
    return f"the {what} has none of the model's features, such as {next(iter(known.values()), None)!r}"


def _shares_a_name(fields: Fields, names: Iterable[Any]) -> bool:
    return any(str(name) in fields.texts_of_names or f"{name}." in fields.texts_of_names for name in names)


def check_names(fields: Fields, x: Any) -> None:
    if type(x) is dict and not fields.texts_of_names.isdisjoint(x):
        return
    if (flat := flatten(x, fields.ignored)) and not _shares_a_name(fields, flat):
        raise InputError(mismatch(fields, flat))


def check_columns(fields: Fields, rows: Any) -> None:
    if isinstance(rows, np.ndarray):
        if rows.ndim == 2 and rows.shape[1] < fields.array_width:
            names = [name for name in fields.names if name is not None]
            raise InputError(
                f"the array's {rows.shape[1]} columns do not cover the model's {len(names)} features "
                f"({names[0]!r} to {names[-1]!r}): pass a frame or dicts, or NaN for what is missing"
            )
    elif hasattr(rows, "columns"):
        columns = rows.column_names if hasattr(type(rows), "column_names") else rows.columns
        if not _shares_a_name(fields, columns):
            raise InputError(mismatch(fields, columns, "frame"))
