"""From the tables that a scikit-learn user has to a matrix of raw values."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from stream_ecos.errors import InputError
from stream_ecos.rows.features import Features

MOST_SPARSE_CELLS = 50_000_000


def dense(X: Any) -> Any:
    """`X`, with a sparse matrix written out in full."""
    if not sparse.issparse(X):
        return X
    if np.prod(X.shape, dtype=float) > MOST_SPARSE_CELLS:
        raise InputError(
            f"a sparse matrix of shape {X.shape} has over {MOST_SPARSE_CELLS:,} cells, and GA-RBF would hold "
            "them all: reduce it first, for example with TruncatedSVD"
        )
    return X.toarray()


def is_mixed_frame(X: Any) -> bool:
    """Whether `X` is a frame with a column of something other than numbers or bools."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return isinstance(frame, nw.DataFrame) and not all(
        kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values()
    )


def raw_values(frame: Any) -> tuple[np.ndarray, dict[int, str]]:
    """A frame as the stream classifiers read it, and the text of its categories by code."""
    features = Features(nw.from_native(frame).columns)
    matrix, additions = features.matrix(frame)
    features.accept(additions)
    return matrix, features.texts
