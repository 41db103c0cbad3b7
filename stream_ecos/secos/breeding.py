"""Breeding a SECoS: the genetic algorithm's run over an objective, and a challenger from a tuner's window."""

import statistics
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from stream_ecos.evolution.genetic import Breeder, evolve
from stream_ecos.learners.breeding import Breeding, Progress, Result
from stream_ecos.secos.objectives import Dataset, Objective, PaperObjective, StreamObjective

if TYPE_CHECKING:
    from stream_ecos.secos.estimator import SECoS

Model = TypeVar("Model", bound="SECoS")

PATIENCE = 3


def search(
    model: Model,
    objective: Objective,
    train: Dataset,
    n_places: int,
    population: int,
    generations: int,
    seed: int,
    threads: int | None,
    progress: Progress | None,
    also_try: Mapping[str, Any] | None,
    patience: int | None,
) -> Result[Model]:
    breeder = Breeder(
        list(objective.genes.values()), n_places, objective.mutation_rate, np.random.default_rng(seed)
    )
    starts = [model.parameters, *([model.parameters | dict(also_try)] if also_try else [])]
    genomes = [breeder.in_order([start[name] for name in objective.genes]) for start in starts]
    # The paper starts at random. A live model is usually near its best, so a stream's run starts at all distances.
    rates = np.ones(population) if isinstance(objective, PaperObjective) else np.linspace(0.15, 1, population)
    genomes += [breeder.mutated(genomes[0], rate) for rate in rates[len(genomes) :]]
    best, history = evolve(
        breeder,
        genomes,
        objective.score,
        generations=generations,
        patience=patience,
        threads=threads,
        progress=progress,
    )
    winner = model.copy()
    winner.network.configure(objective.parameters(best.values))
    if n_places:
        values, targets, weights, *_ = winner.encode(*train)
        order = np.flatnonzero(weights)[best.order]
        winner.network.run(values, targets, np.ones(len(order)), order, classes=len(winner.classes))
    else:
        winner.learn(*train)
    return Result(winner, winner.parameters, history, changed=winner.parameters != model.parameters)


def breed(model: Model, breeding: Breeding, threads: int | None, progress: Progress | None) -> Result[Model]:
    rows, labels = breeding.rows, breeding.labels
    train, test = (
        (rows[part] if isinstance(rows, np.ndarray) else [rows[i] for i in part], [labels[i] for i in part])
        for part in (np.flatnonzero(mask).tolist() for mask in (breeding.train, ~breeding.train))
    )
    delay = round(statistics.median(breeding.delays.tolist()))
    objective = StreamObjective(
        model, train, test, breeding.size_weight, delay, breeding.first_parameters["max_nodes"]
    )
    result = search(
        model,
        objective,
        train,
        0,
        breeding.population,
        breeding.generations,
        breeding.seed,
        threads,
        progress,
        breeding.last_best,
        PATIENCE,
    )
    result.model.learn(*test)
    return result
