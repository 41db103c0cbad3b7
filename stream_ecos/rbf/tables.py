"""From the tables that a scikit-learn user has to a matrix of raw values."""

from typing import Any

import narwhals as nw
import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.examples import stacked
from stream_ecos.rbf.space import with_times_as_numbers
from stream_ecos.rows import Reading


def is_mixed_frame(X: Any) -> bool:
    """Whether `X` is a frame with a column of something other than numbers or bools."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return isinstance(frame, nw.DataFrame) and not all(
        kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values()
    )


def reading_of(frame: Any) -> Reading:
    """The reading that a stream classifier would have after learning this frame."""
    reading = Reading(terms=False)
    for _ in reading.many(frame, np.ones(len(frame), bool)):
        pass
    if nested := set(reading.names) - {None, *nw.from_native(frame).columns}:
        raise InputError(
            f"{min(map(str, nested))!r} is part of a nested value: give each a column of its own"
        )
    return reading


def raw_values(frame: Any, reading: Reading) -> np.ndarray:
    """A cell for each of the frame's values. A column that the reading leaves out is missing."""
    cells, _ = stacked(list(reading.many(frame)), reading.width + 1)
    columns = {name: column for column, name in enumerate(reading.names)}
    return with_times_as_numbers(
        cells.take([columns.get(name, -1) for name in nw.from_native(frame).columns], axis=1)
    )
