"""The base of every family's river estimators: parameters, reading, batches, threads and state."""

import abc
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import PLAIN, Answer, AnswerOptions, Answers, joined
from stream_ecos.learners.classes import NO_CLASSES, Classes, Numbering
from stream_ecos.learners.contract import Numbers, Rows
from stream_ecos.learners.examples import Examples, Network, Outputs, rows_of, stacked
from stream_ecos.learners.explanations import as_text
from stream_ecos.learners.labels import MAX_WEIGHT, are_learned, as_list, label_delays, sample_weights
from stream_ecos.learners.saved import reading_from
from stream_ecos.learners.tasks import Task
from stream_ecos.rows import Piece, Reading, check_kinds, count_rows, flatten

_SPARE_TEXTS = 4096
_FLOAT = frozenset([float])

Part = tuple[Outputs, list[Any]]
"""What the network gave for some rows of a batch, and the classes as they were numbered there."""


def _is_plain(weight: Any) -> bool:
    return type(weight) in (float, int) and 0 < weight <= MAX_WEIGHT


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
    _only_numbers = False
    """Whether a category must be refused."""
    network: Network

    kinds = Parameter()

    def _assemble(self, network: Any, reading: Reading, classes: Classes = NO_CLASSES) -> Self:
        self.network, self.reading, self._classes = network, reading, classes
        self._texts_allowed = len(reading.texts) + _SPARE_TEXTS
        self._width = 0
        """The columns that the network is known to have room for."""
        self._lock = threading.RLock()
        return self

    # What a family provides

    @property
    @abc.abstractmethod
    def _network_parameters(self) -> dict[str, Any]:
        """The constructor's arguments but `kinds`."""

    @property
    @abc.abstractmethod
    def n_learned(self) -> int: ...

    @abc.abstractmethod
    def _configure(self, parameters: dict[str, Any]) -> None:
        """Take all `_network_parameters`, or raise `InputError` having changed nothing."""

    @abc.abstractmethod
    def _step(
        self, row: Piece, target: float, weight: float, into: list[float] | None, delay: int | None
    ) -> float:
        """`_run` for one row, which has room reserved. Class probabilities are added to `into`."""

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
    def _novelty(self, row: Piece) -> float: ...

    @abc.abstractmethod
    def _reasons(self, row: Piece, x: Any) -> dict[str, Any]:
        """All of `explain_one` but the prediction."""

    @abc.abstractmethod
    def _network_state(self) -> dict[str, Any]:
        """A tree that shares no array with the network."""

    @classmethod
    @abc.abstractmethod
    def _network_from(cls, state: dict[str, Any], n_columns: int, n_classes: int) -> Network: ...

    @classmethod
    def _takes_terms(cls, state: dict[str, Any]) -> bool:
        """Whether the saved network learns from words."""
        return False

    # What a task provides

    @abc.abstractmethod
    def _numbering(self, labels: list[Any]) -> Numbering:
        """Labels as the network's numbers. A row whose number is NaN is not learned."""

    @abc.abstractmethod
    def _target(self, label: Any) -> float | None:
        """The number of a label that needs no `_numbering`."""

    @abc.abstractmethod
    def _answer(self, answer: float, classes: list[Any], probabilities: list[float]) -> Answer: ...

    @abc.abstractmethod
    def _answers(self, outputs: Outputs, classes: list[Any]) -> Answers: ...

    @abc.abstractmethod
    def predict_one(self, x: Any, **kwargs: Any) -> Any: ...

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

    def _answer_one(self, x: Any, probabilities: list[float] | None = None) -> float:
        return self._step(self.reading.one(x, False), 0.0, 0.0, probabilities, None)

    def learn_one(self, x: Any, y: Any, w: float = 1.0, *, delay: int | None = None) -> None:
        """Learn a row with sample weight `w`. A label of None or NaN teaches nothing.

        `delay` is how many rows have been learned since this one was answered, if that is known.
        """
        with self._lock:
            if (target := self._target(y)) is not None and _is_plain(w) and (delay is None or delay >= 0):
                self._learn_one(x, target, w, None, delay)
            elif isinstance(x, Mapping):
                self._pass([x], [y], [w], None if delay is None else [delay], None)
            else:
                raise InputError(
                    f"expected one row as a dict of feature name to value, not a {type(x).__name__}"
                )

    def _learn_one(
        self, x: Any, target: float, w: float, into: list[float] | None, delay: int | None
    ) -> float:
        if self._only_numbers and not (type(x) is dict and _FLOAT.issuperset(map(type, x.values()))):
            self._refuse_categories([x], np.ones(1, bool))
        row = self.reading.one(x, True)
        if row.cells.shape[1] > self._width:
            self._width = row.cells.shape[1]
            self.network.reserve(self._width, len(self._classes.labels))
        answer = self._step(row, target, w, into, delay)
        if row.clear or len(self.reading.texts) > self._texts_allowed:
            self._tidy(row)
        return answer

    def serve_one(self, x: Any, label: Any, weight: float = 1.0, options: AnswerOptions = PLAIN) -> Answer:
        x = dict(enumerate(x.tolist())) if type(x) is np.ndarray else x
        with self._lock:
            target, classes, into = self._target(label), self._classes.labels, list[float]()
            if not (options.novelty or options.coverage) and self.n_learned:
                if target is not None and _is_plain(weight):
                    return self._answer(self._learn_one(x, target, weight, into, None), classes, into)
                if label is None and self.task.supervised:
                    return self._answer(self._answer_one(x, into), classes, into)
            return self.serve([x], [label], [weight], options).first()

    # Batches

    def _refuse_categories(self, rows: Any, learned: np.ndarray) -> None:
        if not (isinstance(rows, np.ndarray) and rows.dtype.kind in "fiub"):
            probe = self.reading.copy()
            for _ in probe.many(rows, learned):
                if names := [name for name, kind in probe.kinds.items() if kind == "category"]:
                    raise InputError(f"the paper's rules take numbers, not categories such as {names[0]!r}")

    def _tidy(self, piece: Piece) -> None:
        for column in piece.clear:
            self._clear_column(column)
        if len(self.reading.texts) > self._texts_allowed:
            self.reading.texts = self._texts_in_use()
            self._texts_allowed = 2 * len(self.reading.texts) + _SPARE_TEXTS

    def _texts_in_use(self) -> dict[int, str]:
        texts = self.reading.texts
        return {code: texts[code] for code in self._codes_in_use() if code in texts} if texts else {}

    def _checked(self, rows: Any, labels: Any, w: Any) -> tuple[Iterator[Piece], Numbering, np.ndarray]:
        """All refusals happen here. Nothing changes until the pieces are taken."""
        labels = as_list(labels, "labels")
        weights = sample_weights(w, len(labels))
        if w is not None and not weights.all():
            labels = [label if weight else None for label, weight in zip(labels, weights, strict=True)]
        numbering = self._numbering(labels)
        weights[np.isnan(numbering.targets)] = 0.0
        if self._only_numbers:
            self._refuse_categories(rows, weights > 0)
        return self.reading.many(rows, weights > 0), numbering, weights

    def check(self, rows: Any, labels: Any, w: Any = None) -> None:
        """Raise the `InputError` that learning these rows would, and change nothing."""
        with self._lock:
            self._checked(rows, labels, w)

    def _pass(self, rows: Any, labels: Any, w: Any, delays: Any, options: AnswerOptions | None) -> list[Part]:
        """Run a batch through the network, stopping wherever a column is cleared or classes are dropped."""
        pieces, (targets, spans, classes), weights = self._checked(rows, labels, w)
        delays, parts, waiting = label_delays(delays, len(weights)), [], spans[::-1]
        self._classes = classes
        for piece in pieces:
            start = piece.start
            while start < piece.stop:
                span = waiting[-1]
                own = slice(start, stop := min(piece.stop, span.stop))
                cells, terms = rows_of(piece, start, stop)
                examples = Examples(
                    cells,
                    targets[own],
                    weights[own],
                    None if delays is None else delays[own],
                    terms,
                    len(span.labels),
                )
                parts.append((self._run(examples, options), span.labels))
                if (start := stop) == span.stop and waiting.pop().dropped:
                    self._drop_outputs(span.dropped)
                    self._width = 0
            self._tidy(piece)
        return parts or self._recall([], options)

    def _recall(self, rows: Any, options: AnswerOptions | None) -> list[Part]:
        parts, labels = [], self._classes.labels
        for piece in list(self.reading.many(rows)) or [Piece(0, 0, *stacked([], self.reading.width))]:
            nothing = np.zeros(len(piece.cells))
            examples = Examples(piece.cells, nothing, nothing, None, piece.terms, len(labels))
            parts.append((self._run(examples, options), labels))
        return parts

    def encode(self, rows: Any, labels: Any, w: Any = None, delays: Any = None) -> Examples:
        """A whole batch in the numbers that the model will have after it, for a search on a copy of the model.

        The model takes those numbers, and its network should then learn these rows. A row whose class would be
        dropped on the way has no weight.
        """
        pieces, numbering, weights = self._checked(rows, labels, w)
        taken, targets, before = list(pieces), numbering.targets, self._classes.labels
        self._classes = numbering.classes
        values, terms = stacked(taken, self.reading.width)
        for piece in taken:
            for column in piece.clear:
                values[: piece.stop, column] = np.nan
                if column < taken[0].cells.shape[1]:
                    self.network.reserve(column + 1, len(before))
                    self._clear_column(column)
        n_known = len(before)
        for span in numbering.spans[:-1]:
            past = targets[: span.stop]
            past[np.isin(past, span.dropped)] = np.nan
            past -= np.searchsorted(span.dropped, past)
            if known := [number for number in span.dropped if number < n_known]:
                self._drop_outputs(known)
                n_known -= len(known)
        weights[np.isnan(targets)] = 0.0
        self.network.reserve(self.reading.width, n_classes := len(self._classes.labels))
        return Examples(values, targets, weights, label_delays(delays, len(weights)), terms, n_classes)

    def _served(self, parts: list[Part], unanswered: int) -> Answers:
        """The first `unanswered` rows came before anything was learned."""
        answers = joined([self._answers(*part) for part in parts])
        if unanswered := min(unanswered, len(answers.predictions)):
            answers.predictions[:unanswered] = [None] * unanswered
            for name in (answers.extras or {}).keys() - {"novelty"}:
                answers.extras[name][:unanswered] = np.nan  # type: ignore[index]
        return answers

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
