"""What the tuner and the daemon need of a model, whichever network is inside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

Rows = np.ndarray | Sequence[Mapping[Any, Any]]
"""A batch: a 2-D array, whose columns are the features 0, 1, ..., or one mapping for each row."""


@dataclass(slots=True)
class Answers:
    """A model's predictions for a batch, each made before its own row was learned."""

    predictions: list[Any]
    """A label (None before anything is learned) or, from a regressor, a float."""
    probabilities: np.ndarray
    """Rows by `classes`; all zero where there is no prediction. A regressor's has no columns."""
    classes: list[Any]


class Learner(Protocol):
    """A model that learns row by row. Any batching of the same rows gives the same results.

    A call that raises `InputError` has changed nothing.
    """

    @property
    def n_nodes(self) -> int: ...

    @property
    def n_learned(self) -> int:
        """Labelled rows learned so far."""

    @property
    def nbytes(self) -> int:
        """Roughly the memory held."""

    def serve(self, rows: Rows, labels: Sequence[Any]) -> Answers:
        """Predict each row in turn, then learn it unless its label is None."""

    def learn(self, rows: Rows, labels: Sequence[Any]) -> None:
        """Learn each row in turn."""

    def copy(self) -> Self:
        """An independent model with all that this one has learned."""

    def to_state(self) -> dict[str, Any]:
        """A tree for `stream_ecos.storage.archive.pack`."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `to_state`. It checks all that a kernel would index by, or raises `ValueError`."""
