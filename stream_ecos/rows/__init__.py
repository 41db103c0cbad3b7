"""The one reading of a value, for Python, files, topics and /predict."""

import importlib
from typing import TYPE_CHECKING, Any

from stream_ecos.rows.cells import Piece
from stream_ecos.rows.kinds import KINDS, check_kinds
from stream_ecos.rows.nesting import flatten

if TYPE_CHECKING:
    from stream_ecos.rows.batches import check_row, count_rows
    from stream_ecos.rows.reading import Reading

__all__ = ["KINDS", "Piece", "Reading", "check_kinds", "check_row", "count_rows", "flatten"]

_NEED_NUMBA = {"Reading": "reading", "check_row": "batches", "count_rows": "batches"}


def __getattr__(name: str) -> Any:
    """Settings and commands use the kinds without waiting for numba."""
    if name not in _NEED_NUMBA:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_NEED_NUMBA[name]}"), name)
