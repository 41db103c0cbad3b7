"""For each task, what is kept of the latest labelled rows and which rolling scores come of it.

The formulas that `evaluate` shares are the task's own. This adds the baselines and the scores of each class.
"""

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers
from stream_ecos.learners.scores import mean
from stream_ecos.learners.tasks import CLASSIFY, DETECT, REGRESS, Task, usual_positive
from stream_ecos.service.metrics.text import short_name
from stream_ecos.service.metrics.window import Window

WINDOW_ROWS = 2000
LONG_WINDOW_ROWS = 20_000
"""For the scores that rest on the positives. At 1% it holds 200 of them."""
MAX_CLASSES = 64
"""In metrics, the classes past this many share one recall."""
WEAKEST_CLASSES = 10


@dataclass(frozen=True, slots=True)
class ClassScore:
    number: int
    """What stands for the label in metrics."""
    label: str
    rows: int
    recall: float


@dataclass(frozen=True, slots=True)
class Quality:
    """Scores of the answers as they were published. One that does not apply, or is not yet defined, is None."""

    rows: int = 0
    """The labelled rows that the scores down to `coverage` cover."""
    accuracy: float | None = None
    kappa: float | None = None
    majority: float | None = None
    last_label: float | None = None
    classes: tuple[ClassScore, ...] = ()
    """As the metrics have them."""
    weakest: tuple[ClassScore, ...] = ()
    """Of all the classes in the window, which number `class_count`."""
    class_count: int = 0
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None
    last_label_mae: float | None = None
    coverage: float | None = None

    long_rows: int = 0
    """The labelled rows that the remaining scores cover."""
    log_loss: float | None = None
    positive: str | None = None
    positives: int | None = None
    threshold: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    precision: float | None = None
    recall: float | None = None


class Scorecard:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._options = PLAIN
        self._window = Window(LONG_WINDOW_ROWS)

    def add(
        self, answers: Answers, labels: list[Any], options: AnswerOptions, repeat_errors: np.ndarray
    ) -> None:
        """Note labelled rows, with their answers as published."""
        self._options = options
        outcomes = self._task.outcomes(answers, labels, replace(options, threshold=None))
        self._window.extend(outcome=outcomes, repeat_error=repeat_errors, **self._more(answers, labels))

    def quality(self, *, whole: bool) -> Quality:
        """Unless `whole`, only the scores of the short window, which are cheap."""
        if not self._window:
            return Quality()
        recent = self._recent()
        return replace(recent, **self._lasting()) if whole else recent

    def _more(self, answers: Answers, labels: list[Any]) -> dict[str, np.ndarray]:
        return {}

    def _recent(self) -> Quality:
        raise NotImplementedError

    def _lasting(self) -> dict[str, Any]:
        return {}


class _Regression(Scorecard):
    def _recent(self) -> Quality:
        outcomes = self._window.last("outcome", WINDOW_ROWS)
        scores: dict[str, Any] = self._task.scores(outcomes)
        repeat_error = mean(self._window.last("repeat_error", WINDOW_ROWS))
        return Quality(rows=len(outcomes), last_label_mae=repeat_error, **scores)


class _Detection(Scorecard):
    """Anomalies are rare, so all their scores need the long window."""

    def _recent(self) -> Quality:
        return Quality()

    def _lasting(self) -> dict[str, Any]:
        outcomes = self._window.last("outcome", LONG_WINDOW_ROWS)
        outcomes = outcomes[~np.isnan(outcomes["score"])]
        counts = {
            "long_rows": len(outcomes),
            "positive": "an anomaly",
            "positives": int(outcomes["positive"].sum()),
        }
        return counts | self._task.scores(outcomes)


class _Classification(Scorecard):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._numbers: dict[Any, int] = {}

    def _more(self, answers: Answers, labels: list[Any]) -> dict[str, np.ndarray]:
        if len(self._numbers) < MAX_CLASSES:
            # The model's own order comes first, so that a class keeps its number across restarts.
            known = dict.fromkeys([*self._numbers, *answers.classes, *labels])
            self._numbers = dict(zip(known, range(MAX_CLASSES), strict=False))
        columns = {
            "label": np.fromiter(labels, object),
            "prediction": np.fromiter(answers.predictions, object),
        }
        if self._options.positive is None:
            # Which of two classes is the positive one is only known later, so keep both probabilities.
            numbers = {label: number for number, label in enumerate(answers.classes)}
            own = np.fromiter(map(numbers.get, labels, repeat(-1)), int)[:, None] == np.arange(len(numbers))
            columns["given"] = np.einsum("ij,ij->i", answers.probabilities, own)
            columns["other"] = np.einsum("ij,ij->i", answers.probabilities, ~own)
        return columns

    def _recent(self) -> Quality:
        labels, predictions = (self._window.last(name, WINDOW_ROWS) for name in ("label", "prediction"))
        actual, predicted, hits = map(Counter, (labels, predictions, labels[labels == predictions]))
        rows = len(labels)
        accuracy = hits.total() / rows
        chance = sum(count * predicted[label] for label, count in actual.items()) / rows**2

        def score(label: Any) -> ClassScore:
            number = self._numbers.get(label, MAX_CLASSES)
            return ClassScore(number, short_name(label), actual[label], hits[label] / actual[label])

        classes = [score(label) for label in self._numbers if label in actual]
        if rest := actual.keys() - self._numbers.keys():
            others = sum(actual[label] for label in rest)
            classes.append(
                ClassScore(MAX_CLASSES, "other", others, sum(hits[label] for label in rest) / others)
            )
        weakest = heapq.nsmallest(WEAKEST_CLASSES, actual, lambda y: (hits[y] / actual[y], -actual[y]))
        return Quality(
            rows=rows,
            accuracy=accuracy,
            kappa=(accuracy - chance) / (1 - chance) if chance < 1 else None,
            majority=max(actual.values()) / rows,
            last_label=int((self._window.last("repeat_error", WINDOW_ROWS) == 0).sum()) / rows,
            classes=tuple(classes),
            weakest=tuple(map(score, weakest)),
            class_count=len(actual),
        )

    def _lasting(self) -> dict[str, Any]:
        def column(name: str) -> np.ndarray:
            return self._window.last(name, LONG_WINDOW_ROWS)

        outcomes, positive = column("outcome"), self._options.positive
        if positive is None and (positive := usual_positive(labels := column("label"))) is not None:
            outcomes["positive"], outcomes["flagged"] = labels == positive, column("prediction") == positive
            outcomes["probability"] = np.where(outcomes["positive"], column("given"), column("other"))
        scores: dict[str, Any] = self._task.scores(outcomes) | {"long_rows": len(outcomes)}
        del scores["accuracy"]
        if positive is not None:
            scores["positive"], scores["positives"] = short_name(positive), int(outcomes["positive"].sum())
            scores["threshold"] = self._options.threshold
        return scores


_SCORECARDS: dict[Task, type[Scorecard]] = {
    CLASSIFY: _Classification,
    REGRESS: _Regression,
    DETECT: _Detection,
}


def scorecard_for(task: Task) -> Scorecard:
    return _SCORECARDS[task](task)
