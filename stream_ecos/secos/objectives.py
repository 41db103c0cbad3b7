"""What a SECoS run searches over and how it scores an individual: as in the paper, or for a stream."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.evolution.genetic import Gene, Genome, Score
from stream_ecos.secos.kernels.layout import Batch
from stream_ecos.secos.network import Network
from stream_ecos.secos.parameters import Parameters

if TYPE_CHECKING:
    from stream_ecos.secos.estimator import SECoS

Dataset = tuple[Any, Any]

_MOST_SHARED = 2**26  # distances kept for all individuals to share: 256 MB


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
    "active_nodes": _one_of(4, 8, 12, 16),
    "sensitivity_threshold": _one_of(0.1, 0.3, 0.5, 0.7),
    "error_threshold": _one_of(0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7),
    "learning_rate_one": _one_of(0.03, 0.1, 0.2, 0.35, 0.5),
    "learning_rate_two": _one_of(0.05, 0.15, 0.3, 0.5, 0.8),
    "aggregation_distance": _one_of(0, 0, 0, 0.03, 0.1, 0.2),
    "aggregation_difference": _one_of(0, 0.05, 0.15, 0.4),
    "relevance_rate": _one_of(0.004, 0.008, 0.015, 0.03),
    "linear_rate": _one_of(0.04, 0.08, 0.15, 0.3, 0.6, 1.2, 2.4),
}


class Objective(abc.ABC):
    """The train and test rows, encoded once, and the network that every individual starts from."""

    mutation_rate: ClassVar[float]
    genes: dict[str, Gene]

    def __init__(self, model: "SECoS", train: Dataset, test: Dataset, size_weight: float) -> None:
        self.size_weight = size_weight
        start = model.copy()
        parts = []
        for name, (rows, labels) in (("train", train), ("test", test)):
            values, targets, weights, *_ = start.encode(rows, labels)
            if not weights.any():
                raise InputError(f"the {name} set has no labelled rows")
            parts.append((values[weights > 0], targets[weights > 0]))
        (train_values, train_targets), (test_values, test_targets) = parts
        widening = (0, 0), (0, test_values.shape[1] - train_values.shape[1])
        self.values = np.vstack([np.pad(train_values, widening, constant_values=np.nan), test_values])
        self.targets = np.concatenate([train_targets, test_targets])
        self.n_train, self.n_classes = len(train_targets), len(start.classes)
        self.network = start.network
        shareable = model.rules == "paper" and 0 < len(self.values) * model.n_nodes <= _MOST_SHARED
        self._known = self.network.distances_to(self.values) if shareable else None

    def parameters(self, values: Sequence[float]) -> Parameters:
        changes: dict[str, Any] = dict(zip(self.genes, values, strict=True))
        return dataclasses.replace(self.network.parameters, **changes)

    def _run(
        self, values: Sequence[float], order: np.ndarray, weights: np.ndarray, *, probabilities: bool = False
    ) -> tuple[Network, Batch]:
        parameters = self.parameters(values)
        room = min(len(self.values), max(parameters.max_nodes - self.network.n_nodes, 0))
        network = self.network.copy(room=room, known=self._known)
        network.configure(parameters)
        batch = network.run(
            self.values, self.targets, weights, order, classes=self.n_classes, probabilities=probabilities
        )
        return network, batch

    @abc.abstractmethod
    def score(self, genome: Genome) -> Score: ...


class PaperObjective(Objective):
    """Eq. 5 and 6: 1 / (1 + train error) + 1 / (1 + test error) + size_weight / (1 + |change in nodes| / rows).

    The individual learns the train rows in its own order, then recalls both sets.
    """

    mutation_rate = 0.01

    def __init__(self, model: "SECoS", train: Dataset, test: Dataset, size_weight: float) -> None:
        super().__init__(model, train, test, size_weight)
        self.genes = PAPER_GENES
        self._recall = np.arange(len(self.values))
        self._weights = np.concatenate([np.ones(self.n_train), np.zeros(len(self.values))])
        self._real_targets = not self.n_classes and not np.isin(self.targets, (0, 1)).all()

    def score(self, genome: Genome) -> Score:
        learning = genome.order if len(genome.places) else self._recall[: self.n_train]
        network, batch = self._run(genome.values, np.concatenate([learning, self._recall]), self._weights)
        answers = batch.answers[self.n_train :, 0]
        errors = np.abs(answers - self.targets) if self._real_targets else answers.round() != self.targets
        growth = abs(network.n_nodes - self.network.n_nodes) / self.n_train
        fitness = 1 / (1 + errors[: self.n_train].mean()) + 1 / (1 + errors[self.n_train :].mean())
        return Score(float(fitness + self.size_weight / (1 + growth)), network.n_nodes)


class StreamObjective(Objective):
    """1 - error - size_weight * log2(nodes), less a trifle for each parameter changed.

    The individual learns the train rows, then goes test-then-train through the test rows with labels `delay`
    rows late. A classifier's error is the mean of its error rate and half its Brier score, which is far less
    noisy than the rate alone. A regressor's is its absolute error as a share of the unchanged model's.
    """

    mutation_rate = 0.12
    change_cost = 0.0005

    def __init__(
        self, model: "SECoS", train: Dataset, test: Dataset, size_weight: float, delay: int, most_nodes: int
    ) -> None:
        super().__init__(model, train, test, size_weight)
        # One window understates what old nodes are worth, so a run cuts the budget to a quarter at most.
        fewest = min(most_nodes, max(64, 4 * self.n_classes, min(most_nodes, model.max_nodes) // 4))
        budgets = [round(most_nodes * 2 ** (-step / 2)) for step in range(48)]
        within_reach = 2 * (model.n_nodes + len(self.values))
        budgets = [n for n in budgets if n == most_nodes or fewest <= n <= within_reach]
        own = PAPER_GENES if model.rules == "paper" else ADAPTIVE_GENES
        self.genes = own | {"max_nodes": _one_of(*budgets)}

        rows = np.arange(len(self.values))
        tested = rows[self.n_train :]
        if delay:
            # Row i is learned just after row i + delay is answered. The delay is cut to fit the window.
            times = np.concatenate([rows + min(delay, self.n_train * 3 // 4) + 0.5, tested])
            steps = np.argsort(times, kind="stable")
            self._order, self._weights = np.concatenate([rows, tested])[steps], (steps < len(rows)) * 1.0
            self._scored = np.flatnonzero(self._weights == 0)
        else:
            self._order, self._weights, self._scored = rows, np.ones(len(rows)), tested
        self._current = tuple(model.parameters[name] for name in self.genes)
        self._unit = 1.0 if self.n_classes else self._error(self._current)[0] or 1.0

    def _error(self, values: Sequence[float]) -> tuple[float, int]:
        network, batch = self._run(values, self._order, self._weights, probabilities=self.n_classes > 0)
        answers, truth = batch.answers[self._scored, 0], self.targets[self.n_train :]
        if not self.n_classes:
            errors = np.abs(answers - truth)
            return float(np.minimum(errors, 10 * np.quantile(errors, 0.95)).mean()), network.n_nodes
        probabilities = batch.probabilities[self._scored]
        squares = np.einsum("ij,ij->i", probabilities, probabilities)
        brier = squares - 2 * probabilities[np.arange(len(truth)), truth.astype(np.int64)] + 1
        return float((answers != truth).mean() / 2 + brier.mean() / 4), network.n_nodes

    def score(self, genome: Genome) -> Score:
        error, nodes = self._error(genome.values)
        changes = sum(new != old for new, old in zip(genome.values, self._current, strict=True))
        cost = self.size_weight * math.log2(max(nodes, 1)) + self.change_cost * changes
        return Score(1 - error / self._unit - cost, nodes)
