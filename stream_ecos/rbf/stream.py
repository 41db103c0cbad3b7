"""GA-RBF as a river classifier."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from river import base
from river.utils import dataframe

from stream_ecos.errors import InputError
from stream_ecos.evolution.engine import Progress
from stream_ecos.learners.contract import Answers, Rows
from stream_ecos.learners.labels import Labels, as_list, from_json, to_json
from stream_ecos.rbf import explain
from stream_ecos.rbf.fitting import Search
from stream_ecos.rbf.network import STATE_VERSION, require_version
from stream_ecos.rbf.online import NODE_BUDGET, OnlineNetwork, Schedule
from stream_ecos.rbf.space import CATEGORY
from stream_ecos.rows.features import Additions, Features
from stream_ecos.secos.explain import as_text

_SPARE_TEXTS = 4096


class GARBFStreamClassifier(base.Classifier):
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
        self._online = OnlineNetwork.empty(Schedule(window, refit_every, memory, seed, search))
        self._features, self._labels = Features(), Labels()
        self._texts_allowed = _SPARE_TEXTS
        vars(self).update(self.parameters)  # where river looks for them

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        values = asdict(self._online.schedule)
        values.update(values.pop("search"))
        return {name: value if value is None else int(value) for name, value in values.items()}

    @property
    def n_nodes(self) -> int:
        return len(self._online.network.owners)

    @property
    def n_learned(self) -> int:
        return self._online.n_learned

    @property
    def nbytes(self) -> int:
        network, window = self._online.network, self._online.window
        arrays = sum(array.nbytes for array in (*network.to_state().values(), window.rows, window.labels))
        return arrays + 100 * (len(self._features.names) + len(self._features.texts))

    @property
    def counters(self) -> dict[str, int]:
        """Centroids added and evicted so far; a refit replaces them all. None are ever merged."""
        evicted = self._online.replaced
        return {"added": evicted + self.n_nodes, "merged": 0, "evicted": evicted}

    @property
    def classes(self) -> list[Any]:
        """The labels learned, in order of arrival."""
        return list(self._labels.classes)

    @property
    def feature_names(self) -> list[Any]:
        """The features learned. An array's columns are named 0, 1, ..."""
        return list(self._features.names)

    def learn_one(self, x: Any, y: Any) -> None:
        """Learn a row. A label of None or NaN teaches nothing."""
        labels, new_classes = self._numbered([y])
        additions = Additions()
        row = np.array([self._features.read(x, additions, learning=labels[0] >= 0)])
        self._accept(additions, new_classes)
        self._online.run(row, labels, len(self._labels.classes))

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        probabilities = self._online.network.probabilities(self._row(x))[0]
        return dict(zip(self._labels.classes, probabilities.tolist(), strict=True))

    def serve(self, rows: Rows, labels: Sequence[Any]) -> Answers:
        """Predict each row of a frame, a 2-D array or a list of dicts, then learn it if it has a label."""
        probabilities = self._online.run(*self._encode(rows, labels), len(self._labels.classes))
        return Answers(self._likeliest(probabilities).tolist(), probabilities, self._labels.classes)

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn the rows of a frame, a 2-D array or a list of dicts, exactly as `learn_one` would in turn."""
        self.test_then_train(X, y)

    def predict_many(self, X: Any) -> Any:
        """A label for each row: a series for a frame, otherwise an array."""
        labels = self._likeliest(self._recall(X)).tolist()
        if hasattr(X, "columns"):
            return dataframe.to_native_series(labels, name=None, like=dataframe.into_frame(X))
        numeric = set(map(type, self.classes)) in ({int}, {float}, {bool})
        return np.array(labels) if numeric else np.fromiter(labels, object)

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`: a frame for a frame, otherwise an array."""
        probabilities = self._recall(X)
        if hasattr(X, "columns"):
            columns = dict(zip(self.classes, probabilities.T, strict=True))
            return dataframe.to_native_frame(columns, like=dataframe.into_frame(X))
        return probabilities

    def test_then_train(self, X: Any, y: Any) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` in one call. Returns an object array of labels."""
        if not hasattr(X, "columns"):
            self._features.check_fits(X)
        return np.fromiter(self.serve(X, y).predictions, object)

    def learn(self, rows: Rows, labels: Sequence[Any]) -> None:
        self._online.run(*self._encode(rows, labels), len(self._labels.classes))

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
        matrix, numbers = model._encode(rows, labels)
        labelled = numbers >= 0
        if labelled.any():
            model._online.refit(matrix[labelled], numbers[labelled], int(seed), threads, progress)
        return model

    def adopting(self, other: Self) -> Self:
        """A copy of this model with the centroids of `other`, which was refitted from it some rows ago."""
        for ours, theirs in ((self.classes, other.classes), (self.feature_names, other.feature_names)):
            if ours[: len(theirs)] != theirs:
                raise InputError("the other model has learned different classes or features")
        model = self.copy()
        model._features.texts = other._features.texts | model._features.texts
        model._online.adopt(other._online.network, len(self._features.names))
        return model

    def without_own_refits(self) -> Self:
        """A copy with `refit_every=None`, for a tuner to look after."""
        model, state = self.clone(), self.__getstate__()
        model.__setstate__(state | {"parameters": self.parameters | {"refit_every": None}})
        return model

    def _recall(self, X: Any) -> np.ndarray:
        self._features.check_fits(X)
        matrix = np.require(self._features.matrix(X)[0], requirements=["C", "W"])
        return self._online.network.probabilities(matrix)

    def _likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's label, or None where all its probabilities are zero."""
        padded = np.column_stack([np.zeros(len(probabilities)), probabilities])
        return self._labels.decode(padded.argmax(axis=1) - 1)

    def _row(self, x: Any) -> np.ndarray:
        return np.array([self._features.read(x, Additions(), learning=False)])

    def _numbered(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """Class numbers, with -1 for no label, and the classes that are new."""
        numbers, new = self._labels.numbers(labels)
        if len(new) > (room := NODE_BUDGET - len(self._labels.classes)):
            raise InputError(
                f"label {new[room]!r} would be one more than GA-RBF's limit of {NODE_BUDGET:,} classes"
            )
        return np.fmax(numbers, -1).astype(np.int64), new

    def _encode(self, rows: Rows, labels: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        numbers, new_classes = self._numbered(as_list(labels, "labels"))
        matrix, additions = self._features.matrix(rows, numbers >= 0)
        self._accept(additions, new_classes)
        return np.require(matrix, requirements=["C", "W"]), numbers

    def _accept(self, additions: Additions, new_classes: list[Any]) -> None:
        if additions.texts and len(self._features.texts) > self._texts_allowed:
            self._features.texts = self._texts_in_use()
            self._texts_allowed = 2 * len(self._features.texts) + _SPARE_TEXTS
        self._features.accept(additions)
        self._labels.accept(new_classes)

    def _texts_in_use(self) -> dict[int, str]:
        if not (texts := self._features.texts):
            return {}
        values = np.append(self._online.window.rows, self._online.network.space.table[:, CATEGORY])
        return explain.texts_among(values, texts)

    @property
    def feature_relevances(self) -> dict[Any, float]:
        """Each feature's part in the distance at the last fit, largest first."""
        names = self._features.names
        parts = self._online.network.space.relevances(len(names))
        return {names[column]: float(parts[column]) for column in np.argsort(-parts, kind="stable")}

    def node_table(self) -> dict[str, Any]:
        """The centroids in the user's units: `label`, `wins` (in the window) and, by name, `features`."""
        network = self._online.network
        winners, _ = explain.nearest(network, self._online.window.contents(len(self._features.names))[0])
        return {
            "features": explain.in_units(network, self._features, slice(None)),
            "label": self._labels.decode(network.owners),
            "wins": np.bincount(winners, minlength=self.n_nodes),
        }

    def novelty_one(self, x: Any) -> float:
        """How far `x` is from every centroid: 0 on one, 0.5 as far as rows usually are, toward 1 beyond."""
        return explain.novelty(self._online.network, self._online.usual_distance, self._row(x))

    def explain_one(self, x: Any) -> dict[str, Any]:
        """The prediction, its novelty, and the centroids and features behind it, as plain data."""
        reasons = explain.reasons(self._online.network, self._features, self._labels.classes, self._row(x), x)
        return {"prediction": self.predict_one(x), "novelty": self.novelty_one(x), **reasons}

    def debug_one(self, x: Any) -> str:
        """`explain_one` as text."""
        return as_text(self.explain_one(x))

    def copy(self) -> Self:
        """An independent model with all that this one has learned; river's `clone` starts afresh."""
        return copy.copy(self)  # `__setstate__` copies each array as it checks it

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "parameters": self.parameters,
            "online": self._online.to_state(),
            "features": self._features.names,
            "categories": list(self._texts_in_use().items()),
            "classes": self._labels.classes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version(state)
        GARBFStreamClassifier.__init__(self, **state["parameters"])
        names, classes = state["features"], state["classes"]
        if len(set(names)) < len(names) or len(set(classes)) < len(classes):
            raise ValueError("it names a feature or a class twice")
        self._features = Features(names, {int(code): str(text) for code, text in state["categories"]})
        self._labels = Labels(classes)
        self._online = OnlineNetwork.from_state(
            state["online"], self._online.schedule, len(names), len(classes)
        )

    def to_state(self) -> dict[str, Any]:
        state = self.__getstate__()
        return state | {key: list(map(to_json, state[key])) for key in ("features", "classes")}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = object.__new__(cls)
        model.__setstate__(state | {key: list(map(from_json, state[key])) for key in ("features", "classes")})
        return model
