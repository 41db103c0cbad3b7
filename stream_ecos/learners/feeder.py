"""The way from raw rows and labels to a family's network, and what a family and a task must fill in for it."""

import abc
import threading
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import Answer, AnswerOptions, Answers, joined
from stream_ecos.learners.classes import NO_CLASSES, Classes, Numbering
from stream_ecos.learners.examples import Examples, Network, Outputs, rows_of, stacked
from stream_ecos.learners.labels import as_list, label_delays, sample_weights
from stream_ecos.learners.tasks import Task
from stream_ecos.rows import Piece, Reading

_SPARE_TEXTS = 4096
_FLOAT = frozenset([float])

Part = tuple[Outputs, list[Any]]
"""What the network gave for some rows of a batch, and the classes as they were numbered there."""


class Feeder(abc.ABC):
    """The inside of `Estimator`, which holds the lock around all of it."""

    task: ClassVar[Task]
    _only_numbers = False
    """Whether a category must be refused."""
    network: Network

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

    def _learn_unsettled(
        self, x: Any, label: Any, w: float, into: list[float] | None, delay: int | None
    ) -> float | None:
        """`_learn_one` for a label that `_target` does not know. None, having done nothing, if that takes `_pass`."""
        return None

    @abc.abstractmethod
    def _answer(self, answer: float, classes: list[Any], probabilities: list[float]) -> Answer: ...

    @abc.abstractmethod
    def _answers(self, outputs: Outputs, classes: list[Any]) -> Answers: ...

    @abc.abstractmethod
    def predict_one(self, x: Any, **kwargs: Any) -> Any: ...

    # Rows to the network

    def _answer_one(self, x: Any, probabilities: list[float] | None = None) -> float:
        return self._step(self.reading.one(x, False), 0.0, 0.0, probabilities, None)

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
