"""One run of the genetic algorithm over a SECoS."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from stream_ecos.errors import InputError
from stream_ecos.evolution import STREAM_SIZE_WEIGHT
from stream_ecos.learners.breeding import Progress, Result
from stream_ecos.secos.breeding import search
from stream_ecos.secos.estimator import SECoS
from stream_ecos.secos.objectives import Dataset, Objective, PaperObjective, StreamObjective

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
        worth, 0.004 unless given.
    fitness
        "paper" for Eq. 5 and 6, the default under the paper's rules. Otherwise "stream": test-then-train error
        and size, with the node budget among the genes.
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

    objective: Objective
    if as_in_paper := (fitness or model.rules) == "paper":
        objective = PaperObjective(model, train, test, 1.0 if size_weight is None else size_weight)
    else:
        weight = STREAM_SIZE_WEIGHT if size_weight is None else size_weight
        objective = StreamObjective(model, train, test, weight, delay, max_nodes or model.max_nodes)
    n_places = objective.n_train if as_in_paper and order_genes and model.rules == "paper" else 0
    return search(
        model,
        objective,
        train,
        n_places,
        population,
        generations,
        seed,
        threads,
        progress,
        also_try,
        patience,
    )
