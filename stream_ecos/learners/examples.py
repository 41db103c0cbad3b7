"""A batch in a network's own numbers, and what the network gives back for it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from stream_ecos.rows.cells import Terms


class Examples(NamedTuple):
    values: np.ndarray
    """Rows by columns of cells."""
    targets: np.ndarray
    """A class's number or a regressor's target. NaN for a row that has none."""
    weights: np.ndarray
    """0 for a row that is only answered."""
    delays: np.ndarray | None = None
    """How many rows were learned between each row's answer and its label. None if that is not known."""
    terms: Terms | None = None

    def cut(self, start: int, stop: int) -> "Examples":
        if (start, stop) == (0, len(self.values)):
            return self
        rows, terms = slice(start, stop), self.terms
        return Examples(
            self.values[rows],
            self.targets[rows],
            self.weights[rows],
            None if self.delays is None else self.delays[rows],
            terms and terms._replace(starts=terms.starts[start : stop + 1]),
        )


class Outputs(NamedTuple):
    answers: np.ndarray
    """For each row, a class's number (-1 for none) or an estimate."""
    probabilities: np.ndarray
    """Rows by classes, if they were asked for."""
    extras: dict[str, np.ndarray] | None = None


class Network(Protocol):
    """What the base class calls directly, so that a row at a time costs no further call."""

    @property
    def n_nodes(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def step(
        self,
        values: Sequence[float],
        target: float = 0.0,
        weight: float = 0.0,
        into: list[float] | None = None,
    ) -> float:
        """Answer one row, then learn it unless `weight` is 0. Class probabilities are added to `into`.

        Raises `struct.error`, having changed nothing, if a value is not a number.
        """

    def reserve(self, features: int, outputs: int) -> None:
        """Make room for so many columns and classes."""

    def copy(self) -> Self: ...
