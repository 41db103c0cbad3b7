"""Breeding a SECoS: a run of the genetic algorithm over an objective, and a challenger from a tuner's window."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from stream_ecos.evolution.genetic import Breeder, Genome, evolve
from stream_ecos.learners.breeding import Breeding, Generation, Progress, Result
from stream_ecos.secos.objectives import Objective, StreamObjective

if TYPE_CHECKING:
    from stream_ecos.secos.estimator import SECoS

Model = TypeVar("Model", bound="SECoS")

PATIENCE = 3


@dataclass(frozen=True)
class Search:
    """The terms of a run. `optimise` describes them."""

    population: int
    generations: int
    seed: int
    threads: int | None
    progress: Progress | None
    also_try: Mapping[str, Any] | None
    patience: int | None

    def run(self, objective: Objective) -> tuple[Genome, list[Generation]]:
        """The fittest genome, and the run's history."""
        genes, rng = objective.genes, np.random.default_rng(self.seed)
        breeder = Breeder(list(genes.values()), objective.n_places, objective.mutation_rate, rng)
        own = vars(objective.network.parameters)
        starts = [own, own | dict(self.also_try)] if self.also_try else [own]
        genomes = [breeder.in_order(objective.allowed([start[name] for name in genes])) for start in starts]
        rates = np.geomspace(objective.least_first_mutation, 1, self.population)
        genomes += [breeder.mutated(genomes[0], rate) for rate in rates[len(genomes) :]]
        return evolve(
            breeder,
            genomes,
            objective.score,
            generations=self.generations,
            patience=self.patience,
            threads=self.threads,
            progress=self.progress,
        )


def with_genes(model: Model, objective: Objective, genome: Genome) -> Model:
    """A copy of the model with the parameters of that genome."""
    return model.clone(dict(zip(objective.genes, genome.values, strict=True)), include_attributes=True)


def breed(model: Model, breeding: Breeding, threads: int | None, progress: Progress | None) -> Result[Model]:
    window = (
        breeding.rows,
        breeding.labels,
        breeding.weights,
        breeding.delays if breeding.delays.any() else None,
    )
    start = model.copy()
    objective = StreamObjective(
        start.network,
        start.encode(*window),
        breeding.train,
        breeding.size_weight,
        breeding.first_parameters["max_nodes"],
    )
    search = Search(
        breeding.population,
        breeding.generations,
        breeding.seed,
        threads,
        progress,
        breeding.last_best,
        PATIENCE,
    )
    best, history = search.run(objective)
    winner = with_genes(model, objective, best)
    if changed := winner.parameters != model.parameters:
        winner.learn(*window)
    return Result(winner, winner.parameters, history, changed)
