"""What a model answers for a batch of rows, and what may be asked of it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, slots=True)
class AnswerOptions:
    """What an answer should hold beside its prediction. A task passes over the options that are not its own."""

    positive: Any = None
    """The class of interest, whose probability is given."""
    threshold: float | None = None
    """The probability from which the prediction is `positive`. By default the likeliest class is predicted."""
    probabilities: int = 0
    """How many of the likeliest classes are given, with their probabilities."""
    coverage: float | None = None
    """The share of targets that should fall between a regressor's `low` and `high`."""
    novelty: bool = False


PLAIN = AnswerOptions()
ONE_CLASS = "one_class"
"""An extra that is 1 for the answers that were given while the model knew one class."""

Answer = tuple[Any, list[Any], list[float], dict[str, float] | None]
"""`Answers` for one row: the prediction, the classes (do not change them), their probabilities, and the extras."""


@dataclass(slots=True)
class Answers:
    """A model's answers for a batch, each given before its own row was learned."""

    predictions: list[Any]
    """A label, or a regressor's float. It is None where the model had learned nothing yet."""
    probabilities: np.ndarray
    """Rows by `classes`: zero where there is no prediction, NaN where they were not kept. Do not change them."""
    classes: list[Any]
    """Empty for a task without classes."""
    extras: dict[str, np.ndarray] | None = field(default=None, kw_only=True)
    """A float for each row under each name, such as `low`, `high` and `novelty`. NaN is no value."""

    def first(self) -> Answer:
        extras = {name: float(column[0]) for name, column in self.extras.items()} if self.extras else None
        return self.predictions[0], self.classes, self.probabilities[0].tolist(), extras

    def take(self, rows: Any) -> Self:
        """The answers at a slice, at a list of positions, or where a mask is true."""
        positions = np.arange(len(self.predictions))[rows]
        return replace(
            self,
            predictions=[self.predictions[i] for i in positions.tolist()],
            probabilities=self.probabilities[positions],
            extras=self.extras and {name: column[positions] for name, column in self.extras.items()},
        )

    def probability_of(self, labels: list[Any]) -> np.ndarray:
        """The probability that each row's answer gave to that row's label."""
        numbers = {label: number for number, label in enumerate(self.classes)}
        columns = np.array([numbers.get(label, -1) for label in labels], np.int64)
        if not self.classes:
            return np.zeros(len(labels))
        return self.probabilities[np.arange(len(labels)), columns] * (columns >= 0)


def joined(parts: list[Answers]) -> Answers:
    """The answers of several batches as one, over all their classes."""
    if len(parts) == 1:
        return parts[0]
    classes = list(dict.fromkeys(label for part in parts for label in part.classes))
    numbers = {label: number for number, label in enumerate(classes)}
    predictions = [prediction for part in parts for prediction in part.predictions]
    probabilities = np.zeros((len(predictions), len(classes)))
    extras = {name: np.full(len(predictions), np.nan) for part in parts for name in part.extras or ()}
    start = 0
    for part in parts:
        rows = slice(start, start := start + len(part.predictions))
        probabilities[rows, [numbers[label] for label in part.classes]] = part.probabilities
        for name, column in (part.extras or {}).items():
            extras[name][rows] = column
    return Answers(predictions, probabilities, classes, extras=extras or None)
