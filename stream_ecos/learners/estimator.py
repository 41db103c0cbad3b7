"""The base of every family's river estimators: parameters, reading, batches, threads and state."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import PLAIN, Answer, AnswerOptions, Answers
from stream_ecos.learners.classes import Classes
from stream_ecos.learners.contract import Numbers, Rows
from stream_ecos.learners.explanations import as_text
from stream_ecos.learners.feeder import Feeder, Part
from stream_ecos.learners.labels import MAX_WEIGHT, are_learned
from stream_ecos.learners.saved import reading_from
from stream_ecos.rows import check_kinds, count_rows, flatten

_PLAIN = float, int


class Parameter:
    """One of `parameters` as an attribute, so that setting it takes effect."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "Estimator | None", owner: type) -> Any:
        return self if model is None else model.parameters[self._name]

    def __set__(self, model: "Estimator", value: Any) -> None:
        model.configure(**{self._name: value})


class Estimator(Feeder, base.Estimator):
    """A `Learner` over a family's network. Each public call takes the lock, so threads may share a model."""

    _fixed_parameters: ClassVar[frozenset[str]] = frozenset()

    kinds = Parameter()

    # Parameters and size

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, as they are now."""
        return self._network_parameters | {"kinds": self.reading.declared or None}

    @property
    def _mutable_attributes(self) -> set[str]:
        return self.parameters.keys() - self._fixed_parameters

    def configure(self, **parameters: Any) -> None:
        """Change these parameters, and keep what has been learned. A field whose kind changes starts afresh."""
        with self._lock:
            present = self.parameters
            for name, value in parameters.items():
                if name not in present:
                    raise InputError(f"{type(self).__name__} has no parameter {name!r}")
                if name in self._fixed_parameters and value != present[name]:
                    raise InputError(f"a model's {name} cannot change: make a new model")
            kinds = check_kinds(parameters.get("kinds", present["kinds"]))
            self._configure({name: parameters.get(name, present[name]) for name in self._network_parameters})
            if kinds != self.reading.declared:
                for column in self.reading.declare(kinds):
                    self._clear_column(column)

    @property
    def unit_changes(self) -> int:
        """How often a field has changed its units for good, and been followed."""
        return 0

    @property
    def n_nodes(self) -> int:
        return self.network.n_nodes

    @property
    def nbytes(self) -> int:
        return self.network.nbytes + self.reading.nbytes

    @property
    def classes(self) -> list[Any]:
        """The labels known, in order of arrival. A regressor has none."""
        return self._classes.labels[:]

    @property
    def feature_names(self) -> list[Any]:
        """The features that have a column. An array's columns are named 0, 1, ..."""
        return [name for name in self.reading.names if name is not None]

    @property
    def feature_kinds(self) -> dict[Any, str]:
        """How each field is read: as a number, category, time or text, or not at all."""
        return self.reading.kinds

    # One row

    def learn_one(self, x: Any, y: Any, w: float = 1.0, *, delay: int | None = None) -> None:
        """Learn a row with sample weight `w`. A label of None or NaN teaches nothing.

        `delay` is how many rows have been learned since this one was answered, if that is known.
        """
        self._lock.acquire()  # half the cost of `with`, which counts in a call of two microseconds
        try:
            target = self._target(y)
            plain = type(w) in _PLAIN and 0 < w <= MAX_WEIGHT and (delay is None or delay >= 0)
            if plain and target is not None:
                self._learn_one(x, target, w, None, delay)
            elif plain and type(x) is dict and self._learn_unsettled(x, y, w, None, delay) is not None:
                pass
            elif isinstance(x, Mapping):
                self._pass([x], [y], [w], None if delay is None else [delay], None)
            else:
                raise InputError(
                    f"expected one row as a dict of feature name to value, not a {type(x).__name__}"
                )
        finally:
            self._lock.release()

    def serve_one(self, x: Any, label: Any, weight: float = 1.0, options: AnswerOptions = PLAIN) -> Answer:
        x = dict(enumerate(x.tolist())) if type(x) is np.ndarray else x
        into: list[float] = []
        with self._lock:
            if not (options.novelty or options.coverage):
                answer, learned = None, self.n_learned
                if label is None:
                    answer = self._answer_one(x, into) if learned and self.task.supervised else None
                elif type(weight) in _PLAIN and 0 < weight <= MAX_WEIGHT:
                    if (target := self._target(label)) is None:
                        answer = self._learn_unsettled(x, label, weight, into, None)
                    else:
                        answer = self._learn_one(x, target, weight, into, None)
                if answer is not None:
                    given = self._answer(answer, self._classes.labels, into)
                    return given if learned else (None, given[1], [0.0] * len(given[1]), given[3])
            return self.serve([x], [label], [weight], options).first()

    # Batches

    def check(self, rows: Any, labels: Any, w: Any = None) -> None:
        """Raise the `InputError` that learning these rows would, and change nothing."""
        with self._lock:
            self._checked(rows, labels, w)

    def answer(self, rows: Rows, options: AnswerOptions = PLAIN) -> Answers:
        with self._lock:
            return self._served(self._recall(rows, options), 0 if self.n_learned else count_rows(rows))

    def serve(
        self,
        rows: Rows,
        labels: Sequence[Any],
        weights: Numbers | None = None,
        options: AnswerOptions = PLAIN,
    ) -> Answers:
        with self._lock:
            empty = not self.n_learned
            parts = self._pass(rows, labels, weights, None, options)
            first = [*are_learned(labels, weights), True].index(True) + 1 if empty else 0
            return self._served(parts, first if self.task.supervised else empty)

    def learn(
        self, rows: Rows, labels: Sequence[Any], weights: Numbers | None = None, delays: Numbers | None = None
    ) -> None:
        with self._lock:
            self._pass(rows, labels, weights, delays, None)

    def _recall_many(self, X: Any, options: AnswerOptions | None = None) -> list[Part]:
        with self._lock:
            self.check_fits(X)
            return self._recall(X, options)

    def _test_then_train(self, X: Any, y: Any, w: Any) -> list[Part]:
        with self._lock:
            if not hasattr(X, "columns"):
                self.check_fits(X)
            return self._pass(X, y, w, None, None)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a frame, a 2-D array or a list of dicts, exactly as `learn_one` would in turn."""
        self._test_then_train(X, y, w)

    def check_fits(self, X: Any) -> None:
        """Raise `InputError` for an array or frame that cannot be meant for this model's features."""
        self.reading.check_fits(X)

    # Forgetting

    def forget_class(self, label: Any) -> bool:
        """Never answer this class again, unless it is learned anew. False if it was not known."""
        with self._lock:
            if label not in self._classes.labels:
                return False
            self._drop_outputs([self._classes.labels.index(label)])
            self._classes, self._width = self._classes.without(label), 0
            return True

    def forget_feature(self, name: Hashable) -> bool:
        """Drop what was learned from this feature, and from all that is nested under it. False if it was not known."""
        with self._lock:
            columns = self.reading.forget(name)
            for column in columns or ():
                self._clear_column(column)
            return columns is not None

    # Explanations

    def novelty_one(self, x: Any) -> float:
        """How far `x` is from every node: 0 on a node, 0.5 as far as rows usually are, and toward 1 beyond."""
        with self._lock:
            return self._novelty(self.reading.one(x, False))

    def explain_one(self, x: Any) -> dict[str, Any]:
        """The prediction, its novelty, and the nodes and features behind it, as plain data."""
        with self._lock:
            prediction, kinds = self.predict_one(x), self.reading.kinds
            flat = flatten(x, {str(name) for name, kind in kinds.items() if kind == "ignore"})
            values = {name: flat.get(name, flat.get(str(name))) for name in kinds}
            return {"prediction": prediction, **self._reasons(self.reading.one(x, False), values)}

    def debug_one(self, x: Any) -> str:
        """`explain_one` as text."""
        return as_text(self.explain_one(x))

    # Copies and state

    def copy(self) -> Self:
        """An independent model with all that this one has learned; river's `clone` starts afresh."""
        with self._lock:
            return object.__new__(type(self))._assemble(
                self.network.copy(), self.reading.copy(), self._classes
            )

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
            reading = self.reading.copy()
            reading.texts = self._texts_in_use()
            return self._network_state() | {"reading": reading, "classes": self._classes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        reading, classes = state["reading"], state["classes"]
        self._assemble(self._network_from(state, reading.width, len(classes.labels)), reading, classes)

    def to_state(self) -> dict[str, Any]:
        state = self.__getstate__()
        return state | {"reading": state["reading"].to_state(), "classes": state["classes"].to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model, reading = object.__new__(cls), reading_from(state["reading"], cls._takes_terms(state))
        model.__setstate__(state | {"reading": reading, "classes": Classes.from_state(state["classes"])})
        return model
