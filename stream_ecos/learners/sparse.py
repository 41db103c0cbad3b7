"""SciPy's sparse matrices, for the scikit-learn estimators."""

from typing import Any

import numpy as np
from scipy import sparse

from stream_ecos.errors import InputError

MOST_SPARSE_CELLS = 50_000_000


def dense(X: Any) -> Any:
    """`X`, with a sparse matrix written out in full."""
    if not sparse.issparse(X):
        return X
    if np.prod(X.shape, dtype=float) > MOST_SPARSE_CELLS:
        raise InputError(
            f"a sparse matrix of shape {X.shape} has over {MOST_SPARSE_CELLS:,} cells, and the model would hold "
            "them all: reduce it first, for example with TruncatedSVD"
        )
    return X.toarray()
