"""What a tuner gives a family to breed a challenger from, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

if TYPE_CHECKING:
    from stream_ecos.learners.contract import Rows

Model = TypeVar("Model")


@dataclass(frozen=True, slots=True)
class Generation:
    """One line of a run's history."""

    number: int
    best_fitness: float
    mean_fitness: float
    nodes: int
    """Size of the fittest individual's network."""

    @classmethod
    def of(cls, number: int, fitness: Sequence[float] | np.ndarray, nodes: Sequence[int]) -> Self:
        best = int(np.argmax(fitness))
        return cls(number, float(fitness[best]), float(np.mean(fitness)), int(nodes[best]))


Progress = Callable[[Generation], None]


@dataclass(frozen=True)
class Breeding:
    """A window of labelled rows in the order in which they were learned, and the terms of the search."""

    rows: "Rows"
    labels: list[Any]
    weights: np.ndarray
    delays: np.ndarray
    train: np.ndarray
    """Which rows an individual only learns. It is judged on the others."""
    seed: int
    population: int
    generations: int
    size_weight: float
    first_parameters: dict[str, Any]
    """Those that the user chose, whose budgets stay the limit."""
    last_best: dict[str, Any] | None
    """The parameters that the run before this one found."""


@dataclass(frozen=True)
class Result(Generic[Model]):
    model: Model
    params: dict[str, Any]
    history: list[Generation]
    changed: bool = True
    """False if the search found nothing better than the model that it started from."""
    importances: dict[Any, float] = field(default_factory=dict)
    """What each feature was worth on the same window, if that was measured."""
