"""GA-RBF as a river classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions
from stream_ecos.learners.breeding import Breeding, Generation, Progress, Result
from stream_ecos.learners.classifier import Classifier
from stream_ecos.learners.contract import Rows
from stream_ecos.learners.estimator import Parameter
from stream_ecos.learners.examples import Examples, Outputs
from stream_ecos.learners.labels import Labels
from stream_ecos.rbf import explain
from stream_ecos.rbf.fitting import Search
from stream_ecos.rbf.network import STATE_VERSION, require_version
from stream_ecos.rbf.online import NODE_BUDGET, OnlineNetwork, StreamParameters
from stream_ecos.rbf.space import CATEGORY, with_times_as_numbers
from stream_ecos.rbf.window import Sample
from stream_ecos.rows.features import Features


def _sample(examples: Examples) -> Sample:
    labels = np.where(examples.weights > 0, examples.targets, -1).astype(np.int64)
    return Sample(with_times_as_numbers(np.ascontiguousarray(examples.values)), labels, examples.weights)


def _row(values: Sequence[float]) -> np.ndarray:
    return with_times_as_numbers(np.array([values], float))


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
    ) -> None:
        search = Search(population, generations, patience, max_centroids, folds, finalists)
        network = OnlineNetwork.empty(StreamParameters(window, refit_every, memory, seed, search))
        self._assemble(network, Features(), Labels())

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, as they are now."""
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

    @property
    def _width(self) -> int:
        return len(self._features.names)

    def _run(self, examples: Examples, options: AnswerOptions | None) -> Outputs:
        sample = _sample(examples)
        if examples.weights.any():
            probabilities = self.network.run(sample, len(self._labels.classes))
        else:
            probabilities = self.network.rbf.probabilities(sample.matrix)
            probabilities = np.pad(
                probabilities, ((0, 0), (0, len(self._labels.classes) - probabilities.shape[1]))
            )
        padded = np.column_stack([np.zeros(len(probabilities)), probabilities])
        return Outputs(padded.argmax(axis=1) - 1, probabilities)

    def _clear_column(self, column: int) -> None:
        self.network.clear_column(column, self._width)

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
        model._refit(model.encode(rows, labels), int(seed), threads, progress)
        return model

    def breed(
        self, breeding: Breeding, threads: int | None = None, progress: Progress | None = None
    ) -> Result[Self]:
        """`refitted` to the window. The terms of the search are the model's own."""
        model = self.copy()
        examples = model.encode(breeding.rows, breeding.labels, breeding.weights)
        return Result(model, model.parameters, model._refit(examples, breeding.seed, threads, progress))

    def _refit(
        self, examples: Examples, seed: int, threads: int | None, progress: Progress | None
    ) -> list[Generation]:
        sample = _sample(examples).take(examples.weights > 0)
        return self.network.refit(sample, seed, threads, progress) if len(sample.labels) else []

    def adopting(self, other: Self) -> Self:
        """A copy of this model with the centroids of `other`, which was refitted from it some rows ago."""
        if self.feature_names[: other._width] != other.feature_names or other.n_learned > self.n_learned:
            raise InputError("the other model has learned different rows or features")
        model = self.copy()
        model._features.texts = other._features.texts | model._features.texts
        numbers = np.array([model._labels.index.get(label, -1) for label in other.classes], np.int64)
        model.network.adopt(other.network.rbf, numbers, self._width)
        return model

    def _codes_in_use(self) -> list[int]:
        values = np.append(self.network.window.rows, self.network.rbf.space.table[:, CATEGORY])
        return np.unique(explain.category_codes(values)).tolist()

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's part in the distance at the last fit, largest first."""
        with self._lock:
            names, parts = self._features.names, self.network.rbf.space.relevances(self._width)
        return {names[column]: float(parts[column]) for column in np.argsort(-parts, kind="stable")}

    def node_table(self) -> dict[str, Any]:
        """The centroids in the user's units: `label`, `wins` (in the window) and, by name, `features`."""
        with self._lock:
            rbf = self.network.rbf
            winners, _ = explain.nearest(rbf, self.network.window.contents(self._width).matrix)
            return {
                "features": explain.in_units(rbf, self._features, slice(None)),
                "label": self._labels.decode(rbf.owners),
                "wins": np.bincount(winners, minlength=self.n_nodes),
            }

    def _novelty(self, values: Sequence[float]) -> float:
        return explain.novelty(self.network.rbf, self.network.usual_distance, _row(values))

    def _reasons(self, values: Sequence[float], x: Any) -> dict[str, Any]:
        reasons = explain.reasons(self.network.rbf, self._features, self._labels.classes, _row(values), x)
        return {"novelty": self._novelty(values), **reasons}

    def _network_state(self) -> dict[str, Any]:
        return {"version": STATE_VERSION, "parameters": self.parameters, "online": self.network.to_state()}

    @classmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> OnlineNetwork:
        require_version(state)
        parameters = StreamParameters.of(state["parameters"])
        return OnlineNetwork.from_state(state["online"], parameters, n_columns, n_classes)
