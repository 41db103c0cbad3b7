"""The population: selection, life spans, replacement and the stopping rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from stream_ecos.learners.breeding import Generation, Progress
from stream_ecos.rbf.operators import Breeder, Chromosome, size

LIFE_SPAN = 8.0
"""The paper's beta: how often an individual of mean fitness may reproduce."""

Evaluate = Callable[[Sequence[Chromosome]], list[float]]


@dataclass(slots=True, eq=False)
class Individual:
    chromosome: Chromosome
    fitness: float
    life: float


def born(chromosome: Chromosome, fitness: float, mean_fitness: float) -> Individual:
    return Individual(chromosome, fitness, LIFE_SPAN * (fitness / mean_fitness if mean_fitness else 1.0))


def select(population: Sequence[Individual], count: int, random: Random) -> list[Individual]:
    """Draw without replacement, in proportion to fitness: the first `count` to finish an exponential race."""
    return sorted(population, key=lambda one: random.expovariate(1.0) / max(one.fitness, 1e-9))[:count]


def next_generation(
    population: Sequence[Individual], breeder: Breeder, evaluate: Evaluate, random: Random
) -> list[Individual]:
    """Half of the population pairs off, and each pair has one child.

    A child takes the place of a parent that has died, or else of the weakest individual. If both parents
    have died, a random newcomer takes the second place.
    """
    parents = select(population, len(population) // 4 * 2, random)
    arrivals = []
    for mother, father in zip(parents[::2], parents[1::2], strict=True):
        arrivals.append(breeder.mutated(breeder.pooled(mother.chromosome, father.chromosome)))
        mother.life -= 1
        father.life -= 1
        if mother.life <= 0 and father.life <= 0:
            arrivals.append(breeder.newcomer())
    mean = fmean(one.fitness for one in population)
    dead = {one for one in parents if one.life <= 0}
    living = sorted((one for one in population if one not in dead), key=lambda one: -one.fitness)
    children = [born(*scored, mean) for scored in zip(arrivals, evaluate(arrivals), strict=True)]
    return living[: len(population) - len(children)] + children


def evolve(
    breeder: Breeder,
    evaluate: Evaluate,
    random: Random,
    *,
    population: int,
    generations: int,
    patience: int,
    progress: Progress | None = None,
) -> tuple[list[Chromosome], list[Generation]]:
    """Every chromosome that ever lived, fittest first, and the history.

    The run has converged when `patience` generations in a row bring nothing fitter.
    """
    founders = [breeder.newcomer() for _ in range(population)]
    scores = evaluate(founders)
    living = [born(*scored, fmean(scores)) for scored in zip(founders, scores, strict=True)]
    lived: dict[Chromosome, float] = {}
    history: list[Generation] = []
    while True:
        lived.update((one.chromosome, one.fitness) for one in living)
        fitness, sizes = [one.fitness for one in living], [size(one.chromosome) for one in living]
        history.append(latest := Generation.of(len(history), fitness, sizes))
        if progress:
            progress(latest)
        record = max(history, key=lambda generation: generation.best_fitness)
        if latest.number == generations or latest.number - record.number == patience:
            return sorted(lived, key=lambda chromosome: -lived[chromosome]), history
        living = next_generation(living, breeder, evaluate, random)
