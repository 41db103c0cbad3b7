"""GA-RBF as a river classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.breeding import Breeding, Generation, Progress, Result
from stream_ecos.learners.classifier import Classifier
from stream_ecos.learners.contract import Rows
from stream_ecos.learners.estimator import Parameter
from stream_ecos.learners.examples import Examples, Outputs, with_novelty
from stream_ecos.learners.labels import are_learned
from stream_ecos.rbf import explain
from stream_ecos.rbf.fitting import Search
from stream_ecos.rbf.network import STATE_VERSION, require_version
from stream_ecos.rbf.online import NODE_BUDGET, OnlineNetwork, StreamParameters
from stream_ecos.rbf.space import CATEGORY, with_times_as_numbers
from stream_ecos.rbf.window import Sample
from stream_ecos.rows import Piece, Reading


def _sample(examples: Examples) -> Sample:
    labels = np.where(examples.weights > 0, examples.targets, -1).astype(np.int64)
    return Sample(with_times_as_numbers(np.ascontiguousarray(examples.values)), labels, examples.weights)


class GARBFStreamClassifier(Classifier):
    """An RBF network that is evolved afresh on a window of the stream, and updates its output layer between.

    It takes raw features, as `SECoSClassifier` does, and answers from the first row. A new class is learned
    at once, and a new feature from the next refit. Any batching of the same rows gives the same model.

    Parameters
    ----------
    window
        How many of the latest rows a refit sees. The last 16 of each class stay, however old.
    refit_every
        Rows between refits, which run inside `learn_one`. None leaves them to a tuner, through `refitted`.
    memory
        Rows over which the output layer forgets.
    population, generations, patience, max_centroids, folds, finalists
        As in `GARBFClassifier`.
    seed
        Seeds the refits.
    kinds
        As in `SECoSClassifier`. Text is read as categories.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = GARBFStreamClassifier()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.88
    True
    """

    _most_classes = NODE_BUDGET
    network: OnlineNetwork

    window = Parameter()
    refit_every = Parameter()
    memory = Parameter()
    population = Parameter()
    generations = Parameter()
    patience = Parameter()
    max_centroids = Parameter()
    folds = Parameter()
    finalists = Parameter()
    seed = Parameter()

    def __init__(
        self,
        window: int = 2000,
        refit_every: int | None = 1000,
        memory: int = 500,
        population: int = 40,
        generations: int = 100,
        patience: int = 15,
        max_centroids: int = 7,
        folds: int = 1,
        finalists: int = 12,
        seed: int = 0,
        kinds: Mapping[Any, str] | None = None,
    ) -> None:
        search = Search(population, generations, patience, max_centroids, folds, finalists)
        network = OnlineNetwork.empty(StreamParameters(window, refit_every, memory, seed, search))
        self._assemble(network, Reading(kinds, terms=False))

    @property
    def _network_parameters(self) -> dict[str, Any]:
        return self.network.parameters.flat()

    def _configure(self, parameters: dict[str, Any]) -> None:
        self.network.configure(StreamParameters.of(parameters))

    @property
    def n_learned(self) -> int:
        return self.network.n_learned

    @property
    def counters(self) -> dict[str, int]:
        """Centroids added and evicted so far; a refit replaces them all. None are ever merged."""
        evicted = self.network.replaced
        return {"added": evicted + self.n_nodes, "merged": 0, "evicted": evicted}

    def _step(
        self, row: Piece, target: float, weight: float, into: list[float] | None, delay: int | None
    ) -> float:
        probabilities = self.network.step(row.cells, int(target), weight)
        if into is not None:
            into += probabilities
        return probabilities.index(max(probabilities)) if any(probabilities) else -1

    def _run(self, examples: Examples, options: AnswerOptions | None) -> Outputs:
        if options and options.novelty:
            return with_novelty(examples, self._novelty, self._run)
        sample = _sample(examples)
        if examples.weights.any():
            probabilities = self.network.run(sample, examples.n_classes)
        else:
            probabilities = np.zeros((len(sample.labels), examples.n_classes))
            probabilities[:, : len(self.network.rbf.support)] = self.network.rbf.probabilities(sample.matrix)
        padded = np.column_stack([np.zeros(len(probabilities)), probabilities])
        return Outputs(padded.argmax(axis=1) - 1, probabilities)

    def _clear_column(self, column: int) -> None:
        self.network.clear_column(column, self.reading.width)

    def _drop_outputs(self, numbers: list[int]) -> None:
        self.network.drop_classes(numbers)

    def for_tuner(self) -> Self:
        """A copy with `refit_every=None`, for a tuner to look after."""
        return self.clone({"refit_every": None}, include_attributes=True)

    def refitted(
        self,
        rows: Rows,
        labels: Sequence[Any],
        *,
        seed: int,
        threads: int | None,
        progress: Progress | None = None,
    ) -> Self:
        """A copy of this model that has also learned these rows, by evolving a new network on them."""
        model = self.copy()
        model._refit(rows, labels, None, int(seed), threads, progress)
        return model

    def breed(
        self, breeding: Breeding, threads: int | None = None, progress: Progress | None = None
    ) -> Result[Self]:
        """`refitted` to the window. The terms of the search are the model's own."""
        model = self.copy()
        history = model._refit(
            breeding.rows, breeding.labels, breeding.weights, breeding.seed, threads, progress
        )
        return Result(model, model.parameters, history)

    def _refit(
        self, rows: Rows, labels: Any, weights: Any, seed: int, threads: int | None, progress: Progress | None
    ) -> list[Generation]:
        examples, learned = self.encode(rows, labels, weights), are_learned(labels, weights)
        sample = _sample(examples).take(examples.weights > 0)
        self.network.n_learned += int(np.count_nonzero(learned)) - len(sample.labels)  # a burst's rows
        return self.network.refit(sample, seed, threads, progress) if len(sample.labels) else []

    def adopting(self, other: Self) -> Self:
        """A copy of this model with the centroids of `other`, which was refitted from it some rows ago."""
        if (
            self.reading.names[: other.reading.width] != other.reading.names
            or other.n_learned > self.n_learned
        ):
            raise InputError("the other model has learned different rows or features")
        model = self.copy()
        model.reading.texts = other.reading.texts | model.reading.texts
        index = model._classes.index
        numbers = np.array([index.get(label, -1) for label in other.classes], np.int64)
        model.network.adopt(other.network.rbf, numbers, self.reading.width)
        return model

    def _codes_in_use(self) -> list[int]:
        values = np.append(self.network.window.rows, self.network.rbf.space.table[:, CATEGORY])
        return np.unique(explain.category_codes(values)).tolist()

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's part in the distance at the last fit, largest first."""
        with self._lock:
            names, parts = self.reading.names, self.network.rbf.space.relevances(self.reading.width)
        ranked = np.argsort(-parts, kind="stable")
        return {names[column]: float(parts[column]) for column in ranked if names[column] is not None}

    def node_table(self) -> dict[str, Any]:
        """The centroids in the user's units: `label`, `wins` (in the window) and, by name, `features`."""
        with self._lock:
            rbf = self.network.rbf
            winners, _ = explain.nearest(rbf, self.network.window.contents(self.reading.width).matrix)
            return {
                "features": explain.in_units(rbf, self.reading.names, self.reading.texts, slice(None)),
                "label": self._classes.decode(rbf.owners),
                "wins": np.bincount(winners, minlength=self.n_nodes),
            }

    def _novelty(self, row: Piece) -> float:
        return explain.novelty(
            self.network.rbf, self.network.usual_distance, with_times_as_numbers(row.cells)
        )

    def _reasons(self, row: Piece, x: Any) -> dict[str, Any]:
        reasons = explain.reasons(
            self.network.rbf, self.reading, self._classes.labels, with_times_as_numbers(row.cells), x
        )
        return {"novelty": self._novelty(row), **reasons}

    def _network_state(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "parameters": self._network_parameters,
            "online": self.network.to_state(),
        }

    @classmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> OnlineNetwork:
        require_version(state)
        parameters = StreamParameters.of(state["parameters"])
        return OnlineNetwork.from_state(state["online"], parameters, n_columns, n_classes)
