"""One run of the genetic algorithm over a SECoS."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.breeding import Progress, Result
from stream_ecos.learners.examples import Examples, stacked
from stream_ecos.rows import Piece
from stream_ecos.secos.breeding import Search, with_genes
from stream_ecos.secos.estimator import SECoS
from stream_ecos.secos.objectives import Objective, PaperObjective, StreamObjective

Dataset = tuple[Any, Any]
Model = TypeVar("Model", bound=SECoS)


def optimise(
    model: Model,
    train: Dataset,
    test: Dataset,
    population: int = 20,
    generations: int = 20,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
    size_weight: float | None = None,
    *,
    fitness: Literal["paper", "stream"] | None = None,
    order_genes: bool = True,
    delay: int = 0,
    max_nodes: int | None = None,
    also_try: Mapping[str, Any] | None = None,
    patience: int | None = None,
) -> Result[Model]:
    """Search for the parameters with which `model` best learns `train`. `model` itself is untouched.

    Parameters
    ----------
    train, test
        Pairs of rows and labels, as `learn_many` takes them.
    seed, threads
        The result depends on the seed alone. By default all the cores allowed are used.
    progress
        Called with each generation's record.
    size_weight
        The weight of the size term: 1 in the paper's fitness; for a stream, the error that halving the nodes is
        worth, 0 unless given.
    fitness
        "paper" for Eq. 5 and 6, the default under the paper's rules. Otherwise "stream": test-then-train log loss
        or absolute error, with the node budget among the genes.
    order_genes
        Whether the paper's fitness also searches the order of the train rows.
    delay
        For a stream, the rows by which labels come late.
    max_nodes
        For a stream, the largest budget to try. By default the model's own.
    also_try
        Parameters to start in the population beside the model's own, such as an earlier run's `params`.
    patience
        Stop once so many generations have brought no gain.
    """
    if not isinstance(model, SECoS):
        raise InputError(f"optimise needs a SECoSClassifier or SECoSRegressor, not a {type(model).__name__}")
    if population < 2 or generations < 1 or delay < 0:
        raise InputError(
            "optimise needs a population of 2 or more, 1 or more generations and a delay of 0 or more"
        )
    if not all(isinstance(part, tuple | list) and len(part) == 2 for part in (train, test)):
        raise InputError("train and test must each be a pair: (rows, labels)")
    if fitness not in (None, "paper", "stream"):
        raise InputError(f"fitness must be 'paper' or 'stream', not {fitness!r}")
    for rows, _ in (train, test):
        model.check_fits(rows)

    start = model.copy()
    examples, is_train = encoded(start, train, test, delay)
    objective: Objective
    if (fitness or model.rules) == "paper":
        weight = 1.0 if size_weight is None else size_weight
        objective = PaperObjective(start.network, examples, is_train, weight, order_genes)
    else:
        most_nodes = max_nodes or model.max_nodes
        objective = StreamObjective(start.network, examples, is_train, size_weight or 0.0, most_nodes)
    best, history = Search(population, generations, seed, threads, progress, also_try, patience).run(
        objective
    )

    winner = with_genes(model, objective, best)
    if isinstance(objective, PaperObjective) and objective.n_places:
        order, rows = objective.learning_order(best), winner.encode(*train)
        winner.network.run(
            rows.values, rows.targets, np.ones(len(order)), order, terms=rows.terms, classes=rows.n_classes
        )
    else:
        winner.learn(*train, None, None if examples.delays is None else examples.delays[is_train])
    return Result(winner, winner.parameters, history, winner.parameters != model.parameters)


def encoded(model: SECoS, train: Dataset, test: Dataset, delay: int = 0) -> tuple[Examples, np.ndarray]:
    """Both sets as one batch in the model's numbers, and which of its rows are for training."""
    first = model.encode(*train)
    names = dict(enumerate(model.classes))
    second = model.encode(*test)
    if names:  # a burst among the test rows may have renumbered the classes
        numbers = {label: number for number, label in enumerate(model.classes)}
        first.targets[:] = [numbers.get(names.get(target), np.nan) for target in first.targets.tolist()]
        first.weights[np.isnan(first.targets)] = 0.0
    values, terms = stacked(
        [Piece(0, 0, part.values, part.terms) for part in (first, second)], model.reading.width
    )
    targets, weights = np.append(first.targets, second.targets), np.append(first.weights, second.weights)
    delays = np.full(len(targets), delay) if delay else None
    is_train = np.arange(len(targets)) < len(first.targets)
    return Examples(values, targets, weights, delays, terms, second.n_classes), is_train
