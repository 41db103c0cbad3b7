"""What a SECoS run searches over and how it scores an individual: as in the paper, or for a stream."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.evolution.genetic import Gene, Genome, Score
from stream_ecos.learners.examples import Examples
from stream_ecos.secos.network import Network

_MOST_SHARED = 2**26  # distances kept for all individuals to share: 256 MB
_LEAST_PROBABILITY = 1e-4  # a few rows of a class that has just appeared must not decide a search


def _uniform(high: float) -> Gene:
    return lambda rng: rng.uniform(0, high)


def _one_of(*values: float) -> Gene:
    return lambda rng: values[rng.integers(len(values))]


PAPER_GENES: dict[str, Gene] = {
    "sensitivity_threshold": _uniform(1),
    "error_threshold": _uniform(1),
    "learning_rate_one": _uniform(1),
    "learning_rate_two": _uniform(1),
    "aggregation_distance": _uniform(0.25),
    "aggregation_difference": _uniform(1),
}

# No rate reaches zero: one window cannot show what it costs to stop learning.
ADAPTIVE_GENES: dict[str, Gene] = {
    "active_nodes": _one_of(4, 8, 12, 16, 16),
    "sensitivity_threshold": _one_of(0.1, 0.3, 0.5, 0.8),
    "error_threshold": _one_of(0.002, 0.01, 0.05, 0.1),
    "learning_rate_one": _one_of(0.05, 0.2, 0.35, 0.5, 0.7),
    "learning_rate_two": _one_of(0.05, 0.15, 0.3, 0.5),
    "aggregation_distance": _one_of(0),
    "aggregation_difference": _one_of(0),
    "relevance_rate": _one_of(0.004, 0.008, 0.015, 0.03),
    "linear_rate": _one_of(0.08, 0.15, 0.3, 0.6, 1.2),
    "hidden_rate": _one_of(0.002, 0.005, 0.01, 0.02),
    "forgetting_rate": _one_of(1e-7, 1e-6, 1e-5, 1e-4, 5e-4, 2e-3, 1e-2),
}

# These save nodes. One window does not show what the nodes would have been worth later, so they are tried only if
# size counts.
THRIFTY_GENES: dict[str, Gene] = {
    "error_threshold": _one_of(0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7),
    "aggregation_distance": _one_of(0, 0, 0, 0.03, 0.1, 0.2),
    "aggregation_difference": _one_of(0, 0.05, 0.15, 0.4),
}


class Objective(abc.ABC):
    """Rows that are encoded once, and the network that every individual starts from. `train` is a mask."""

    mutation_rate: ClassVar[float]
    least_first_mutation: ClassVar[float]
    """The first generation differs from the model's own parameters in this share of its genes, or more."""
    genes: dict[str, Gene]
    n_places = 0
    """How many rows the genome puts in order."""

    def __init__(self, network: Network, examples: Examples, train: np.ndarray, size_weight: float) -> None:
        self.network, self.examples, self.size_weight = network, examples, size_weight
        self.train, self.test = (np.flatnonzero(part & (examples.weights > 0)) for part in (train, ~train))
        for name, rows in (("train", self.train), ("test", self.test)):
            if not len(rows):
                raise InputError(f"the {name} set has no labelled rows")
        self._paper = network.parameters.rules == "paper"
        shareable = self._paper and 0 < len(train) * network.n_nodes <= _MOST_SHARED
        self._known = network.distances_to(examples.values) if shareable else None

    def allowed(self, values: Sequence[float]) -> Sequence[float]:
        """The nearest values that an individual may have."""
        return values

    def _run(
        self, values: Sequence[float], order: np.ndarray, weights: np.ndarray, *, probabilities: bool = False
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """An individual's nodes after these steps, and each step's answer and probabilities."""
        changes: dict[str, Any] = dict(zip(self.genes, values, strict=True))
        parameters, examples = dataclasses.replace(self.network.parameters, **changes), self.examples
        room = min(len(examples.values), max(parameters.max_nodes - self.network.n_nodes, 0))
        network = self.network.copy(room=room, known=self._known)
        network.configure(parameters)
        batch = network.run(
            examples.values,
            examples.targets,
            weights,
            order,
            terms=examples.terms,
            delays=None
            if examples.delays is None
            else np.maximum(examples.delays[order], parameters.label_delay),
            classes=examples.n_classes,
            probabilities=probabilities,
        )
        return network.n_nodes, batch.answers, batch.probabilities

    @abc.abstractmethod
    def score(self, genome: Genome) -> Score: ...


class PaperObjective(Objective):
    """Eq. 5 and 6: 1 / (1 + train error) + 1 / (1 + test error) + size_weight / (1 + |change in nodes| / rows).

    The individual learns the train rows in its own order, then recalls both sets.
    """

    mutation_rate = 0.01
    least_first_mutation = 1.0

    def __init__(
        self,
        network: Network,
        examples: Examples,
        train: np.ndarray,
        size_weight: float,
        order_genes: bool = True,
    ) -> None:
        super().__init__(network, examples, train, size_weight)
        self.genes, self.n_places = PAPER_GENES, len(self.train) * (order_genes and self._paper)
        self._recall = np.concatenate([self.train, self.test])
        self._weights = np.concatenate([np.ones(len(self.train)), np.zeros(len(self._recall))])
        self._truth = examples.targets[self._recall]
        self._real_targets = not examples.n_classes and not np.isin(self._truth, (0, 1)).all()

    def learning_order(self, genome: Genome) -> np.ndarray:
        return self.train[genome.order] if self.n_places else self.train

    def score(self, genome: Genome) -> Score:
        count = len(self.train)
        steps = np.concatenate([self.learning_order(genome), self._recall])
        nodes, answers, _ = self._run(genome.values, steps, self._weights)
        answers = answers[count:]
        errors = np.abs(answers - self._truth) if self._real_targets else answers.round() != self._truth
        growth = abs(nodes - self.network.n_nodes) / count
        fitness = 1 / (1 + errors[:count].mean()) + 1 / (1 + errors[count:].mean())
        return Score(float(fitness + self.size_weight / (1 + growth)), nodes)


class StreamObjective(Objective):
    """1 - loss as a share of the unchanged model's, less a trifle for each parameter changed, and the size term.

    The individual learns the train rows and then the test rows. Each test row is scored by its log loss or its
    absolute error, as it would have been served: as many rows before it is learned as its label was late.
    """

    mutation_rate = 0.12
    least_first_mutation = 0.1  # a live model is usually near its best, so most start close to it
    change_cost = 0.002

    def __init__(
        self, network: Network, examples: Examples, train: np.ndarray, size_weight: float, most_nodes: int
    ) -> None:
        super().__init__(network, examples, train, size_weight)
        # One window understates what old nodes are worth, so a run cuts the budget to a quarter at most.
        budget = min(most_nodes, network.parameters.max_nodes)
        fewest = min(most_nodes, max(64, 4 * examples.n_classes, budget // 4))
        budgets = [round(most_nodes * 2 ** (-step / 2)) for step in range(48)]
        within_reach = 2 * (network.n_nodes + len(train))
        budgets = [n for n in budgets if n == most_nodes or fewest <= n <= within_reach]
        adaptive = ADAPTIVE_GENES | (THRIFTY_GENES if size_weight else {})
        self.genes = (PAPER_GENES if self._paper else adaptive) | {"max_nodes": _one_of(*budgets)}
        self._most_nodes = most_nodes
        self._order, self._weights, self._scored = self._steps()
        self._current = tuple(getattr(network.parameters, name) for name in self.genes)
        self._cut = np.inf
        self._unchanged = self._loss(self._current)
        self._unit = self._unchanged[0] or 1.0

    def allowed(self, values: Sequence[float]) -> Sequence[float]:
        return [*values[:-1], min(values[-1], self._most_nodes)]

    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each step's row and weight, and the steps that answer the test rows. A delay is cut to fit the window."""
        rows, delays = np.concatenate([self.train, self.test]), self.examples.delays
        turns = np.arange(len(rows))
        tested = turns[len(self.train) :]
        early = (
            np.zeros(len(tested))
            if delays is None
            else np.minimum(delays[self.test], len(self.train) * 3 // 4)
        )
        late = early > 0
        steps = np.argsort(np.concatenate([turns, (tested - early - 0.5)[late]]), kind="stable")
        answering = np.where(late, len(rows) + np.cumsum(late) - 1, tested)
        weights = np.concatenate([self.examples.weights[rows], np.zeros(late.sum())])
        return np.concatenate([rows, self.test[late]])[steps], weights[steps], np.argsort(steps)[answering]

    def _loss(self, values: Sequence[float]) -> tuple[float, int]:
        classes, truth = self.examples.n_classes, self.examples.targets[self.test]
        nodes, answers, probabilities = self._run(
            values, self._order, self._weights, probabilities=classes > 0
        )
        if classes:
            losses = -np.log(
                np.maximum(probabilities[self._scored, truth.astype(np.int64)], _LEAST_PROBABILITY)
            )
        else:
            losses = np.abs(answers[self._scored] - truth)
            if (
                self._cut == np.inf
            ):  # the unchanged model is scored first, and says what counts as a wild target
                self._cut = 10 * float(np.quantile(losses, 0.95)) or 1e100
            losses = np.minimum(losses, self._cut)
        return float(np.average(losses, weights=self.examples.weights[self.test])), nodes

    def score(self, genome: Genome) -> Score:
        """`size_weight` is in points of error, and near a classifier's best one is worth about two of log loss."""
        loss, nodes = self._unchanged if genome.values == self._current else self._loss(genome.values)
        changes = sum(new != old for new, old in zip(genome.values, self._current, strict=True))
        size_weight = self.size_weight * (2 / self._unit if self.examples.n_classes else 1)
        size = size_weight * math.log2(max(nodes, 1) / max(self.network.n_nodes, 1))
        return Score(1 - loss / self._unit - size - self.change_cost * changes, nodes)
