"""The base of every family's river estimators: parameters, reading, batches, threads and state."""

import abc
import struct
import threading
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers, joined
from stream_ecos.learners.contract import Numbers, Rows
from stream_ecos.learners.examples import Examples, Network, Outputs
from stream_ecos.learners.explanations import as_text
from stream_ecos.learners.labels import (
    MAX_WEIGHT,
    Labels,
    as_list,
    from_json,
    label_delays,
    sample_weights,
    to_json,
)
from stream_ecos.learners.tasks import Task
from stream_ecos.rows.features import Additions, Features, count_rows

_SPARE_TEXTS = 4096


class Parameter:
    """One of `parameters` as an attribute, so that setting it takes effect."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "Estimator | None", owner: type) -> Any:
        return self if model is None else model.parameters[self._name]

    def __set__(self, model: "Estimator", value: Any) -> None:
        model.configure(**{self._name: value})


class Estimator(base.Estimator):
    """A `Learner` over a family's network. A family fills in the abstract methods, which run under the lock."""

    task: ClassVar[Task]
    _fixed_parameters: ClassVar[frozenset[str]] = frozenset()
    network: Network

    def _assemble(self, network: Any, features: Features, labels: Labels) -> Self:
        self.network, self._features, self._labels = network, features, labels
        self._texts_allowed = len(features.texts) + _SPARE_TEXTS
        self._lock = threading.RLock()
        return self

    # What a family provides

    @property
    @abc.abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, as they are now."""

    @property
    @abc.abstractmethod
    def n_learned(self) -> int: ...

    @abc.abstractmethod
    def _configure(self, parameters: dict[str, Any]) -> None:
        """Take a full set of parameters, or raise `InputError` having changed nothing."""

    @abc.abstractmethod
    def _run(self, examples: Examples, options: AnswerOptions | None) -> Outputs:
        """Answer each row, then learn it if it has weight. Without `options`, only `answers` are wanted."""

    @abc.abstractmethod
    def _clear_column(self, column: int) -> None: ...

    @abc.abstractmethod
    def _drop_outputs(self, numbers: list[int]) -> None:
        """Remove these classes, and renumber the later ones downward."""

    @abc.abstractmethod
    def _codes_in_use(self) -> list[int]:
        """The categories that an explanation could show."""

    @abc.abstractmethod
    def _novelty(self, values: Sequence[float]) -> float: ...

    @abc.abstractmethod
    def _reasons(self, values: Sequence[float], x: Any) -> dict[str, Any]:
        """All of `explain_one` but the prediction."""

    @abc.abstractmethod
    def _network_state(self) -> dict[str, Any]:
        """A tree that shares no array with the network."""

    @classmethod
    @abc.abstractmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> Network: ...

    def _check_additions(self, additions: Additions) -> None:
        """Raise `InputError` for values that this network cannot learn."""

    # What a task provides

    @abc.abstractmethod
    def _targets(self, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """Labels as the network's numbers (NaN for no label), and the classes that are new."""

    @abc.abstractmethod
    def _answers(self, outputs: Outputs, unanswered: int) -> Answers:
        """The first `unanswered` rows came before anything was learned."""

    @abc.abstractmethod
    def predict_one(self, x: Any, **kwargs: Any) -> Any: ...

    # Parameters and size

    @property
    def _mutable_attributes(self) -> set[str]:
        return self.parameters.keys() - self._fixed_parameters

    def configure(self, **parameters: Any) -> None:
        """Change these parameters, and keep what has been learned."""
        with self._lock:
            present = self.parameters
            for name, value in parameters.items():
                if name not in present:
                    raise InputError(f"{type(self).__name__} has no parameter {name!r}")
                if name in self._fixed_parameters and value != present[name]:
                    raise InputError(f"a model's {name} cannot change: make a new model")
            self._configure(present | parameters)

    @property
    def n_nodes(self) -> int:
        return self.network.n_nodes

    @property
    def nbytes(self) -> int:
        return self.network.nbytes + 100 * (len(self._features.names) + len(self._features.texts))

    @property
    def classes(self) -> list[Any]:
        """The labels learned, in order of arrival. A regressor has none."""
        return list(self._labels.classes)

    @property
    def feature_names(self) -> list[Any]:
        """The features learned. An array's columns are named 0, 1, ..."""
        return list(self._features.names)

    # One row

    def _read(self, x: Any) -> list[float]:
        return self._features.read(x, Additions(), learning=False)

    def _answer_one(self, x: Any, probabilities: list[float] | None = None) -> float:
        if type(x) is dict:
            try:
                return self.network.step(self._features.pick(x), 0.0, 0.0, probabilities)
            except (KeyError, struct.error):
                pass
        return self.network.step(self._read(x), 0.0, 0.0, probabilities)

    def _learn_one(self, x: Any, y: Any, w: float, target: float | None) -> None:
        """`target` is `y` as a number, if that is known."""
        features = self._features
        new_classes: list[Any] = []
        if target is None or type(w) is not float or not 0 < w <= MAX_WEIGHT:
            w = float(sample_weights(w, 1)[0])
            (target,), new_classes = self._targets([y])
            if not w or target != target:
                self._answer_one(x)
                return
        elif type(x) is dict and len(x) == len(features.names):
            try:
                self.network.step(features.pick(x), target, w)
                return
            except (KeyError, struct.error):
                pass
        additions = Additions()
        values = features.read(x, additions, learning=True)
        self._check_additions(additions)
        self._accept(additions, new_classes)
        self.network.step(values, target, w)

    # Batches

    def _accept(self, additions: Additions, new_classes: list[Any]) -> None:
        if additions.texts and len(self._features.texts) > self._texts_allowed:
            self._features.texts = self._texts_in_use()
            self._texts_allowed = 2 * len(self._features.texts) + _SPARE_TEXTS
        self._features.accept(additions)
        self._labels.accept(new_classes)
        if additions.names or new_classes:
            self.network.reserve(len(self._features.names), len(self._labels.classes))

    def _texts_in_use(self) -> dict[int, str]:
        texts = self._features.texts
        return {code: texts[code] for code in self._codes_in_use() if code in texts} if texts else {}

    def _checked(self, rows: Any, labels: Any, w: Any, delays: Any) -> tuple[Examples, Additions, list[Any]]:
        labels = as_list(labels, "labels")
        weights = sample_weights(w, len(labels))
        if w is not None and not weights.all():
            labels = [label if weight else None for label, weight in zip(labels, weights, strict=True)]
        targets, new_classes = self._targets(labels)
        weights[np.isnan(targets)] = 0.0
        values, additions = self._features.matrix(rows, weights > 0)
        self._check_additions(additions)
        return Examples(values, targets, weights, label_delays(delays, len(labels))), additions, new_classes

    def check(self, rows: Any, labels: Any, w: Any = None) -> None:
        """Raise the `InputError` that learning these rows would, and change nothing."""
        with self._lock:
            self._checked(rows, labels, w, None)

    def encode(self, rows: Any, labels: Any, w: Any = None, delays: Any = None) -> Examples:
        """The batch in the network's numbers. The network must then learn these rows in this order."""
        examples, additions, new_classes = self._checked(rows, labels, w, delays)
        self._accept(additions, new_classes)
        return examples

    def _served(self, examples: Examples, options: AnswerOptions) -> Answers:
        if options.novelty and len(examples.values) > 1:
            return joined(
                [self._served(examples.cut(i, i + 1), options) for i in range(len(examples.values))]
            )
        unanswered = 0 if self.n_learned else int(np.append(examples.weights, 1).astype(bool).argmax()) + 1
        novelty = [self._novelty(row.tolist()) for row in examples.values] if options.novelty else None
        answers = self._answers(self._run(examples, options), min(unanswered, len(examples.values)))
        if novelty is not None:
            answers.extras = (answers.extras or {}) | {"novelty": np.array(novelty)}
        return answers

    def _unlabelled(self, rows: Any) -> Examples:
        nothing = np.zeros(count_rows(rows))
        return Examples(self._features.matrix(rows)[0], nothing, nothing)

    def answer(self, rows: Rows, options: AnswerOptions = PLAIN) -> Answers:
        with self._lock:
            return self._served(self._unlabelled(rows), options)

    def serve(
        self,
        rows: Rows,
        labels: Sequence[Any],
        weights: Numbers | None = None,
        options: AnswerOptions = PLAIN,
    ) -> Answers:
        with self._lock:
            return self._served(self.encode(rows, labels, weights), options)

    def learn(
        self, rows: Rows, labels: Sequence[Any], weights: Numbers | None = None, delays: Numbers | None = None
    ) -> None:
        with self._lock:
            self._run(self.encode(rows, labels, weights, delays), None)

    def _recall_many(self, X: Any, options: AnswerOptions | None = None) -> Outputs:
        self.check_fits(X)
        return self._run(self._unlabelled(X), options)

    def _test_then_train(self, X: Any, y: Any, w: Any) -> np.ndarray:
        if not hasattr(X, "columns"):
            self.check_fits(X)
        return self._run(self.encode(X, y, w), None).answers

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a frame, a 2-D array or a list of dicts, exactly as `learn_one` would in turn."""
        with self._lock:
            self._test_then_train(X, y, w)

    def check_fits(self, X: Any) -> None:
        """Raise `InputError` for an array or frame that cannot be meant for this model's features."""
        self._features.check_fits(X)

    # Forgetting

    def forget_class(self, label: Any) -> bool:
        """Never answer this class again, unless it is learned anew. False if it was not known."""
        with self._lock:
            if label not in self._labels.index:
                return False
            self._drop_outputs(self._labels.remove([label]))
            return True

    def forget_feature(self, name: Hashable) -> bool:
        """Drop what was learned from this feature. False if it was not known."""
        with self._lock:
            if name not in self._features.names:
                return False
            self._clear_column(self._features.names.index(name))
            return True

    # Explanations

    def novelty_one(self, x: Any) -> float:
        """How far `x` is from every node: 0 on a node, 0.5 as far as rows usually are, and toward 1 beyond."""
        with self._lock:
            return self._novelty(self._read(x))

    def explain_one(self, x: Any) -> dict[str, Any]:
        """The prediction, its novelty, and the nodes and features behind it, as plain data."""
        with self._lock:
            return {"prediction": self.predict_one(x), **self._reasons(self._read(x), x)}

    def debug_one(self, x: Any) -> str:
        """`explain_one` as text."""
        return as_text(self.explain_one(x))

    # Copies and state

    def copy(self) -> Self:
        """An independent model with all that this one has learned; river's `clone` starts afresh."""
        with self._lock:
            features, labels = Features(self._features.names, self._features.texts), self._labels.copy()
            return object.__new__(type(self))._assemble(self.network.copy(), features, labels)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        twin = self.copy()
        twin.configure(**new_params or {})
        return twin

    def for_tuner(self) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return self._network_state() | {
                "features": self._features.names,
                "categories": list(self._texts_in_use().items()),
                "classes": self._labels.classes,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        names, classes = state["features"], state["classes"]
        if len(set(names)) < len(names) or len(set(classes)) < len(classes):
            raise ValueError("it names a feature or a class twice")
        features = Features(names, {int(code): str(text) for code, text in state["categories"]})
        self._assemble(self._network_from(state, len(names), len(classes)), features, Labels(classes))

    def to_state(self) -> dict[str, Any]:
        state = self.__getstate__()
        return state | {key: list(map(to_json, state[key])) for key in ("features", "classes")}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = object.__new__(cls)
        model.__setstate__(state | {key: list(map(from_json, state[key])) for key in ("features", "classes")})
        return model
