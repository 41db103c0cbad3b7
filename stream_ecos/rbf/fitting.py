"""From a labelled table to a network, with evolution or without."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral
from random import Random
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from stream_ecos.errors import InputError
from stream_ecos.evolution.engine import Evaluator
from stream_ecos.learners.breeding import Generation, Progress
from stream_ecos.rbf.fitness import (
    Fitness,
    centroids_of,
    clustering_sets,
    plain_centroids,
    starts_of,
)
from stream_ecos.rbf.network import RBFNetwork, held_out_error
from stream_ecos.rbf.operators import Breeder, Chromosome
from stream_ecos.rbf.search import evolve
from stream_ecos.rbf.space import Space

FINAL_FOLDS = 5
THREADED_FROM = 200_000
"""Values times classes below which handing a chromosome to a thread costs more than scoring it."""

one_blas_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")
"""The matrices are small, so BLAS threads gain nothing, and their number would change the rounding."""


def require_integer(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) < 2**62:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")


@dataclass(frozen=True, slots=True)
class Search:
    """The settings of the genetic algorithm. `GARBFClassifier` describes them."""

    population: int
    generations: int
    patience: int
    max_centroids: int
    folds: int
    finalists: int

    def __post_init__(self) -> None:
        least = {"population": 4, "generations": 0}
        for field in fields(self):
            require_integer(field.name, getattr(self, field.name), least.get(field.name, 1))

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(**{field.name: parameters[field.name] for field in fields(cls)})


def fit_plain(
    matrix: np.ndarray,
    labels: np.ndarray,
    each: int,
    seed: int,
    learn_distance: bool = True,
    row_weights: np.ndarray | None = None,
) -> RBFNetwork:
    """A network of `each` K-means centroids a class. `labels` use every index from 0 to their highest."""
    random = Random(seed)
    with one_blas_thread():
        space = Space.standard(matrix)
        space = space.learned(matrix, labels, random) if learn_distance else space.raw()
        points = space.points(matrix)
        return RBFNetwork.solved(
            space, points, labels, *plain_centroids(points, labels, each, random), row_weights
        )


def fit_evolved(
    matrix: np.ndarray,
    labels: np.ndarray,
    search: Search,
    seed: int,
    threads: int | None,
    progress: Progress | None = None,
    row_weights: np.ndarray | None = None,
) -> tuple[RBFNetwork, list[Generation]]:
    """A network whose centroids the genetic algorithm chose, and the history. Weights count in its outputs."""
    random = Random(seed)
    with one_blas_thread():
        space = Space.standard(matrix).learned(matrix, labels, random)
        points = space.points(matrix)
        fitness = Fitness(points, labels, search.folds, random.getrandbits(64))
        if points.size * len(fitness.candidates) < THREADED_FROM:
            threads = 1
        with Evaluator(fitness, lambda chromosome: chromosome, threads) as evaluate:
            ranked, history = evolve(
                Breeder(fitness.candidates, search.max_centroids, random),
                evaluate,
                random,
                population=search.population,
                generations=search.generations,
                patience=search.patience,
                progress=progress,
            )
        best = _best_network(_finalists(ranked, search.finalists), points, labels, random, threads)
        return RBFNetwork.solved(
            space, points, labels, *centroids_of(best, points, labels), row_weights
        ), history


def _finalists(ranked: list[Chromosome], count: int) -> list[Chromosome]:
    """The fittest, taking only one of those that have the same number of centroids in every class."""
    shapes: dict[tuple[int, ...], Chromosome] = {}
    for chromosome in ranked:
        shapes.setdefault(tuple(map(len, chromosome)), chromosome)
    return list(shapes.values())[:count]


def _best_network(
    finalists: list[Chromosome], points: np.ndarray, labels: np.ndarray, random: Random, threads: int | None
) -> Chromosome:
    """The finalist whose whole network cross-validates best, on other folds than evolution used."""
    if len(finalists) == 1:
        return finalists[0]
    splits = clustering_sets(points, labels, FINAL_FOLDS, random.getrandbits(64))

    def error(chromosome: Chromosome) -> float:
        starts = starts_of(chromosome, points)
        return sum(held_out_error(points, labels, held, *rest.centroids(*starts)) for rest, held in splits)

    with Evaluator(error, lambda chromosome: chromosome, threads) as evaluate:
        return finalists[int(np.argmin(evaluate(finalists)))]
