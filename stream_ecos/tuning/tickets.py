"""What is kept of an answer until its label comes, so that it is judged as it was served."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from stream_ecos.learners.answers import Answers

CLASSES_KEPT = 8
"""A ticket keeps the probabilities of so many classes. The others share what is left equally."""


class Odds(msgspec.Struct, array_like=True, gc=False):
    classes: Sequence[Any]
    probabilities: Sequence[float]
    rest: float = 0.0
    """The probability of each class that is not listed."""


class Ticket(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """Encoded as an array, to which fields may only be added at the end. Format 1 had the first four."""

    learned: int
    """How many rows the model had learned when it answered."""
    prediction: Any
    contest: int = 0
    """The number of the trial or probation then under way, or 0."""
    rival_prediction: Any = None
    odds: Odds | None = None
    rival_odds: Odds | None = None
    extras: dict[str, float] | None = None


def _odds(answers: Answers, positive: Any = None) -> list[Odds] | list[None]:
    classes, probabilities = answers.classes, answers.probabilities
    if not classes:
        return [None] * len(probabilities)
    if len(classes) <= CLASSES_KEPT:
        return [Odds(classes, row) for row in probabilities.tolist()]
    ranks = -probabilities
    if positive in classes:
        ranks[:, classes.index(positive)] = -2
    numbers = np.argpartition(ranks, CLASSES_KEPT, axis=1)[:, :CLASSES_KEPT]
    kept = np.take_along_axis(probabilities, numbers, 1)
    rests = np.maximum(probabilities.sum(axis=1) - kept.sum(axis=1), 0) / (len(classes) - CLASSES_KEPT)
    labels = np.fromiter(classes, object)[numbers]
    return list(map(Odds, labels.tolist(), kept.tolist(), rests.tolist()))


@dataclass(slots=True, kw_only=True)
class Served(Answers):
    """The live model's answers, with all that their tickets are made from."""

    version: int = 0
    learned: Sequence[int] | int
    """How many rows had been learned before each answer, or before all of them. It holds for unlearned rows."""
    contest: int = 0
    rival: Answers | None = None
    positive: Any = None

    def tickets(self) -> list[Ticket]:
        """For each row, what `Tuner.learn_late` needs with its label."""
        count, rival = len(self.predictions), self.rival
        nothing = [None] * count
        names, columns = list(self.extras or ()), [column.tolist() for column in (self.extras or {}).values()]
        return list(
            map(
                Ticket,
                [self.learned] * count if isinstance(self.learned, int) else self.learned,
                self.predictions,
                [self.contest] * count,
                rival.predictions if rival else nothing,
                _odds(self, self.positive),
                _odds(rival) if rival else nothing,
                [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)] or nothing,
            )
        )


def _answers(predictions: list[Any], odds: list[Odds | None], labels: Sequence[Any]) -> Answers:
    shared = odds[0].classes if odds and odds[0] else None
    if shared and all(one and one.classes is shared and not one.rest for one in odds):
        return Answers(predictions, np.array([one and one.probabilities for one in odds]), list(shared))
    listed = [label for one in odds if one for label in one.classes]
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*listed, *labels]))}
    probabilities = np.empty((len(odds), len(numbers)))
    probabilities[:] = np.array([one.rest if one else np.nan for one in odds])[:, None]
    probabilities[[prediction is None for prediction in predictions]] = 0.0
    rows = np.repeat(np.arange(len(odds)), [len(one.classes) if one else 0 for one in odds])
    probabilities[rows, [numbers[label] for label in listed]] = [
        probability for one in odds if one for probability in one.probabilities
    ]
    return Answers(predictions, probabilities, list(numbers))


def as_served(tickets: Sequence[Ticket], classes: Sequence[Any] | None, *, rival: bool = False) -> Answers:
    """The answers that the tickets were made from, with a column for each of `classes` if the task has any."""
    predictions = [ticket.rival_prediction if rival else ticket.prediction for ticket in tickets]
    if classes is None:
        answers = Answers(predictions, np.empty((len(tickets), 0)), [])
    else:
        answers = _answers(predictions, [t.rival_odds if rival else t.odds for t in tickets], classes)
    if not rival and (names := {name: None for ticket in tickets for name in ticket.extras or ()}):
        answers.extras = {
            name: np.array([(ticket.extras or {}).get(name) for ticket in tickets], float) for name in names
        }
    return answers
