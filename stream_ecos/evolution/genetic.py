"""The genetic algorithm of Watts and Kasabov: parameter genes, then a gene for each training row's place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_ecos.evolution.engine import Evaluator
from stream_ecos.learners.breeding import Generation, Progress

TOURNAMENT = 3

Gene = Callable[[np.random.Generator], float]
"""Draws a fresh value of one parameter."""


class Genome(NamedTuple):
    values: tuple[float, ...]
    places: np.ndarray
    """Rows are learned in the order of these keys, so that any crossover is still a permutation."""

    @property
    def order(self) -> np.ndarray:
        return np.argsort(self.places, kind="stable")


class Score(NamedTuple):
    fitness: float
    nodes: int


@dataclass(frozen=True)
class Breeder:
    genes: Sequence[Gene]
    n_places: int
    mutation_rate: float
    rng: np.random.Generator

    def in_order(self, values: Sequence[float]) -> Genome:
        """These parameters, with the rows as they came."""
        return Genome(tuple(values), (np.arange(self.n_places) + 0.5) / max(self.n_places, 1))

    def mutated(self, genome: Genome, rate: float) -> Genome:
        """Each gene is drawn afresh with probability `rate`."""
        pairs = zip(self.genes, genome.values, strict=True)
        values = tuple(draw(self.rng) if self.rng.random() < rate else value for draw, value in pairs)
        redrawn = self.rng.random(self.n_places) < rate
        return Genome(values, np.where(redrawn, self.rng.random(self.n_places), genome.places))

    def child(self, mother: Genome, father: Genome) -> Genome:
        """Each parameter comes from either parent, and the places are cut at one point. Then it mutates."""
        values = tuple(
            pair[self.rng.random() < 0.5] for pair in zip(mother.values, father.values, strict=True)
        )
        cut = self.rng.integers(self.n_places + 1)
        places = np.concatenate([mother.places[:cut], father.places[cut:]])
        return self.mutated(Genome(values, places), self.mutation_rate)

    def next_generation(self, genomes: Sequence[Genome], fitness: np.ndarray) -> list[Genome]:
        """The fittest survives as it is. Each other place goes to one child of two tournament winners."""
        entrants = self.rng.integers(len(genomes), size=(len(genomes) - 1, 2, TOURNAMENT))
        parents = np.take_along_axis(entrants, fitness[entrants].argmax(axis=2)[..., None], axis=2)[..., 0]
        return [genomes[int(fitness.argmax())], *(self.child(genomes[a], genomes[b]) for a, b in parents)]


def evolve(
    breeder: Breeder,
    genomes: list[Genome],
    score: Callable[[Genome], Score],
    *,
    generations: int,
    patience: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> tuple[Genome, list[Generation]]:
    """The fittest descendant of `genomes`, which count as the first generation, and the run's history.

    With `patience`, the run ends once so many generations have brought no gain.
    """
    history: list[Generation] = []
    with Evaluator(score, lambda genome: (genome.values, genome.places.tobytes()), threads) as evaluate:
        while True:
            scores = evaluate(genomes)
            fitness = np.array([one.fitness for one in scores])
            history.append(Generation.of(len(history) + 1, fitness, [one.nodes for one in scores]))
            if progress:
                progress(history[-1])
            stalled = (
                patience and len(history) > patience and history[-1 - patience].best_fitness >= fitness.max()
            )
            if stalled or len(history) == generations:
                return genomes[int(fitness.argmax())], history
            genomes = breeder.next_generation(genomes, fitness)
