"""What a model is for. A task says how labels are read, what the loss is, what an answer holds and how it is scored."""

import abc
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from reprlib import repr as brief
from typing import Any, ClassVar

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners import scores
from stream_ecos.learners.answers import ONE_CLASS, PLAIN, AnswerOptions, Answers

Label = str | int | float | bool

MAX_LABEL_LENGTH = 1024
LEAST_PROBABILITY = 1e-6
"""The log loss is cut here, since a class that the model has not met has a probability of zero."""


class Task(abc.ABC):
    name: ClassVar[str]
    supervised: ClassVar[bool] = True
    """Whether a model learns from labels. Otherwise it learns every row."""
    has_classes: ClassVar[bool] = False
    outcome: ClassVar[np.dtype]
    """The fields of `outcomes`."""
    score_names: ClassVar[tuple[str, ...]]
    """The keys of `scores`."""

    @abc.abstractmethod
    def read_label(self, value: Any) -> Label | None:
        """A decoded value as a label, or None for no label. Raises `InputError` for what cannot be one."""

    @abc.abstractmethod
    def losses(self, answers: Answers, labels: Sequence[Any]) -> np.ndarray:
        """What a model should make small, for each labelled row. NaN where that cannot be told."""

    @abc.abstractmethod
    def errors(self, predictions: Sequence[Any], labels: Sequence[Any]) -> np.ndarray:
        """How wrong each prediction was. NaN where that cannot be told."""

    @abc.abstractmethod
    def outcomes(self, answers: Answers, labels: Sequence[Any], options: AnswerOptions = PLAIN) -> np.ndarray:
        """A record for each labelled row, with all that `scores` needs. Those of several batches may be joined."""

    @abc.abstractmethod
    def scores(self, outcomes: np.ndarray) -> dict[str, float | None]:
        """Each of `score_names`, or None where these rows do not define it."""

    def decided(self, answers: Answers, options: AnswerOptions) -> Answers:
        """The answers with the predictions that are published."""
        return answers

    def columns(self, answers: Answers, options: AnswerOptions = PLAIN) -> dict[str, list[Any]]:
        """The published fields of each answer, with None for no value."""
        extras = {name: _with_nulls(column) for name, column in (answers.extras or {}).items()}
        return {"prediction": answers.predictions, **extras}

    def __reduce__(self) -> str:
        return self.name.upper()


def _with_nulls(column: np.ndarray) -> list[float | None]:
    return [value if value == value else None for value in column.tolist()]


class Classify(Task):
    name = "classify"
    has_classes = True
    outcome = np.dtype(
        [("correct", "?"), ("loss", "f8"), ("probability", "f8"), ("positive", "?"), ("flagged", "?")]
    )
    score_names = "accuracy", "log_loss", "auc", "average_precision", "precision", "recall"

    def read_label(self, value: Any) -> Label | None:
        kind = type(value)
        if kind is str:
            if len(value) <= MAX_LABEL_LENGTH and (value.isascii() or _is_unicode(value)):
                return value
        elif (
            value is None
            or kind is bool
            or (kind is int and -(2**63) <= value < 2**63)
            or (kind is float and math.isfinite(value))
        ):
            return value
        raise InputError(
            f"the label is {brief(value)}: expected a finite number, a boolean or up to {MAX_LABEL_LENGTH} characters"
        )

    def losses(self, answers: Answers, labels: Sequence[Any]) -> np.ndarray:
        """The log loss."""
        return -np.log(np.maximum(answers.probability_of(list(labels)), LEAST_PROBABILITY))

    def errors(self, predictions: Sequence[Any], labels: Sequence[Any]) -> np.ndarray:
        """0 or 1. No answer is an error."""
        return np.array([guess != label for guess, label in zip(predictions, labels, strict=True)], float)

    def outcomes(self, answers: Answers, labels: Sequence[Any], options: AnswerOptions = PLAIN) -> np.ndarray:
        found = np.zeros(len(labels), self.outcome)
        predictions, positive = self.decided(answers, options).predictions, options.positive
        found["correct"] = self.errors(predictions, labels) == 0
        found["loss"], found["probability"] = self.losses(answers, labels), np.nan
        if positive is not None:
            found["probability"] = answers.probability_of([positive] * len(labels))
            found["positive"] = [label == positive for label in labels]
            found["flagged"] = [prediction == positive for prediction in predictions]
        return found

    def scores(self, outcomes: np.ndarray) -> dict[str, float | None]:
        return {
            "accuracy": scores.mean(outcomes["correct"]),
            "log_loss": scores.mean(outcomes["loss"]),
            **_scores_of_positives(outcomes["probability"], outcomes),
        }

    def decided(self, answers: Answers, options: AnswerOptions) -> Answers:
        """With a threshold, the positive class where it is reached, and elsewhere the likeliest of the others."""
        if options.threshold is None or options.positive not in answers.classes:
            return answers
        classes, positive = answers.classes, answers.classes.index(options.positive)
        ranked = answers.probabilities.copy()
        ranked[:, positive] = np.where(ranked[:, positive] >= options.threshold, 2, 0)
        pairs = zip(ranked.argmax(axis=1).tolist(), (ranked.max(axis=1) > 0).tolist(), strict=True)
        predictions = [
            classes[best] if known and given is not None else given
            for (best, known), given in zip(pairs, answers.predictions, strict=True)
        ]
        return replace(answers, predictions=predictions)

    def columns(self, answers: Answers, options: AnswerOptions = PLAIN) -> dict[str, list[Any]]:
        """`confidence` is the probability of the prediction, and `probabilities` maps classes to theirs.

        A model that knows one class is certain only because it knows no other, so it gives none of these.
        """
        decided, probabilities = self.decided(answers, options), answers.probabilities
        best = probabilities.max(axis=1, initial=0)
        confidence = best if decided is answers else answers.probability_of(decided.predictions)
        columns = super().columns(decided, options)
        one_class = columns.pop(ONE_CLASS, None)
        if one_class or len(answers.classes) == 1:
            given = np.array([not flag for flag in one_class or [True] * len(best)], bool)
            best, confidence, probabilities = best * given, confidence * given, probabilities * given[:, None]
        columns["confidence"] = [probability or None for probability in confidence.tolist()]
        if options.positive is not None:
            given = answers.probability_of([options.positive] * len(best))
            columns["probability"] = _with_nulls(np.where(best > 0, given, np.nan))
        if options.probabilities:
            order = np.argsort(-probabilities, axis=1, kind="stable")[:, : options.probabilities]
            pairs = zip(order.tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
            columns["probabilities"] = [
                {answers.classes[n]: p for n, p in zip(numbers, row, strict=True) if p} or None
                for numbers, row in pairs
            ]
        return columns


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeError:
        return False
    return True


def usual_positive(labels: Iterable[Any]) -> Any:
    """Of exactly two classes, the one of interest when none is named: True or 1, or else the rarer."""
    counts = Counter(label for label in labels if label is not None)
    if len(counts) != 2:
        return None
    return max(counts) if counts.keys() <= {-1, 0, 1} else min(counts, key=counts.__getitem__)


class Regress(Task):
    name = "regress"
    outcome = np.dtype([("prediction", "f8"), ("target", "f8"), ("covered", "f8")])
    score_names = "mae", "rmse", "r2", "coverage"

    def read_label(self, value: Any) -> Label | None:
        if value is None:
            return None
        try:
            target = float(value) if isinstance(value, int | float | str) else math.nan
        except (ValueError, OverflowError):
            target = math.nan
        if not math.isfinite(target):
            raise InputError(f"the label is {brief(value)}: a regressor needs a number that is finite")
        return target

    def losses(self, answers: Answers, labels: Sequence[Any]) -> np.ndarray:
        """The absolute error."""
        return self.errors(answers.predictions, labels)

    def errors(self, predictions: Sequence[Any], labels: Sequence[Any]) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.abs(np.array(predictions, float) - np.array(labels, float))

    def outcomes(self, answers: Answers, labels: Sequence[Any], options: AnswerOptions = PLAIN) -> np.ndarray:
        found = np.zeros(len(labels), self.outcome)
        found["prediction"], found["target"] = np.array(answers.predictions, float), labels
        found["covered"] = np.nan
        if answers.extras and "low" in answers.extras:
            low, high, target = answers.extras["low"], answers.extras["high"], found["target"]
            found["covered"] = np.where(np.isnan(low), np.nan, (low <= target) & (target <= high))
        return found

    def scores(self, outcomes: np.ndarray) -> dict[str, float | None]:
        """Rows that had no answer yet are left out."""
        outcomes = outcomes[~np.isnan(outcomes["prediction"])]
        with np.errstate(over="ignore", invalid="ignore"):
            target, errors = outcomes["target"], outcomes["prediction"] - outcomes["target"]
            squared, variance = (
                scores.mean(errors**2),
                scores.mean((target - (scores.mean(target) or 0)) ** 2),
            )
        return {
            "mae": scores.mean(np.abs(errors)),
            "rmse": None if squared is None else math.sqrt(squared),
            "r2": 1 - squared / variance if squared is not None and variance else None,
            "coverage": scores.mean(outcomes["covered"]),
        }


class Detect(Task):
    """A prediction says whether the row is an anomaly. So does a label, which scores the model and teaches nothing."""

    name = "detect"
    supervised = False
    outcome = np.dtype([("score", "f8"), ("positive", "?"), ("flagged", "?")])
    score_names = "auc", "average_precision", "precision", "recall"

    def read_label(self, value: Any) -> Label | None:
        if value is not None and str(value).lower() not in _VERDICTS:
            raise InputError(
                f"the label is {brief(value)}: a detector needs true or 1 for an anomaly, else false or 0"
            )
        return value

    def losses(self, answers: Answers, labels: Sequence[Any]) -> np.ndarray:
        """How far the score is from 1 for an anomaly, and from 0 for a normal row."""
        return np.abs(_anomaly_scores(answers) - self._truths(labels))

    def errors(self, predictions: Sequence[Any], labels: Sequence[Any]) -> np.ndarray:
        return np.abs(np.array(predictions, float) - self._truths(labels))

    def _truths(self, labels: Sequence[Any]) -> np.ndarray:
        return np.array(
            [y if type(y) is bool else _VERDICTS[str(self.read_label(y)).lower()] for y in labels], float
        )

    def outcomes(self, answers: Answers, labels: Sequence[Any], options: AnswerOptions = PLAIN) -> np.ndarray:
        labels = self._truths(labels).tolist()
        found = np.zeros(len(labels), self.outcome)
        found["score"], found["positive"], found["flagged"] = (
            _anomaly_scores(answers),
            labels,
            answers.predictions,
        )
        return found

    def scores(self, outcomes: np.ndarray) -> dict[str, float | None]:
        """Rows of the warm-up are left out."""
        outcomes = outcomes[~np.isnan(outcomes["score"])]
        return _scores_of_positives(outcomes["score"], outcomes)

    def columns(self, answers: Answers, options: AnswerOptions = PLAIN) -> dict[str, list[Any]]:
        score = _with_nulls(_anomaly_scores(answers))
        return super().columns(answers, options) | {"score": score, "anomaly": answers.predictions}


_VERDICTS = dict.fromkeys(("true", "1", "1.0"), True) | dict.fromkeys(("false", "0", "0.0"), False)


def _anomaly_scores(answers: Answers) -> np.ndarray:
    return answers.extras["score"] if answers.extras else np.full(len(answers.predictions), np.nan)


def _scores_of_positives(ranked: np.ndarray, outcomes: np.ndarray) -> dict[str, float | None]:
    positive, flagged = outcomes["positive"], outcomes["flagged"]
    auc, average_precision = scores.ranking(ranked, positive)
    return {
        "auc": auc,
        "average_precision": average_precision,
        "precision": scores.mean(positive[flagged]),
        "recall": scores.mean(flagged[positive]),
    }


CLASSIFY, REGRESS, DETECT = Classify(), Regress(), Detect()
