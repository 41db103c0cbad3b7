"""Rolling test-then-train scores. Batches are only noted as they pass, and scored when somebody asks."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import compress
from operator import eq
from typing import Any

import numpy as np

from stream_ecos.learners.contract import Answers
from stream_ecos.service.metrics.status import ClassScore, Quality

WINDOW_ROWS = 2000
MAX_CLASSES = 64
"""Classes past this many share one recall."""
LEAST_PROBABILITY = 1e-6
"""The log loss is clipped here, as a class with no node nearby has a probability of exactly zero."""
_LABEL_CHARACTERS = 80

_Batch = tuple[Sequence[Any], Sequence[Any], Any, Answers | None]
"""Predictions; labels; the label that came before them for the same key; the probabilities, where known."""


class Scorer:
    """One thread adds; any may read."""

    def __init__(self, regression: bool) -> None:
        self.scored = 0
        self.correct = 0
        self._regression = regression
        self._batches: deque[_Batch] = deque()
        self._held = 0
        self._last_labels: dict[bytes | None, Any] = {}
        self._numbers: dict[Any, int] = {}
        self._cached = (0, Quality())

    def add(
        self, key: bytes | None, predictions: Sequence[Any], labels: Sequence[Any], answers: Answers | None
    ) -> None:
        """Note a batch of one model. Rows whose label is None are passed over."""
        if None in labels:
            known = [label is not None for label in labels]
            if True not in known:
                return
            predictions, labels = list(compress(predictions, known)), list(compress(labels, known))
            if answers is not None:
                answers = Answers(predictions, answers.probabilities[known], answers.classes)
        elif not labels:
            return
        batches = self._batches
        batches.append((predictions, labels, self._last_labels.get(key), answers))
        self._last_labels[key] = labels[-1]
        self._held += len(labels)
        while self._held - len(batches[0][1]) >= WINDOW_ROWS:
            self._held -= len(batches.popleft()[1])
        self.scored += len(labels)
        self.correct += sum(map(eq, predictions, labels))

    def forget(self, key: bytes | None) -> None:
        self._last_labels.pop(key, None)

    def quality(self) -> Quality:
        scored, quality = self._cached
        if scored != self.scored:
            scored, batches = self.scored, list(self._batches)
            predictions: list[Any] = []
            labels: list[Any] = []
            previous: list[Any] = []
            for batch_predictions, batch_labels, before, _ in batches:
                predictions += batch_predictions
                labels += batch_labels
                previous.append(before)
                previous += batch_labels[:-1]
            columns = predictions[-WINDOW_ROWS:], labels[-WINDOW_ROWS:], previous[-WINDOW_ROWS:]
            quality = _errors(*columns) if self._regression else self._hits(*columns, batches)
            self._cached = scored, quality
        return quality

    def _hits(
        self, predictions: list[Any], labels: list[Any], previous: list[Any], batches: list[_Batch]
    ) -> Quality:
        rows = len(labels)
        actual, predicted = Counter(labels), Counter(predictions)
        hits = Counter(compress(labels, map(eq, predictions, labels)))
        accuracy = hits.total() / rows
        chance = sum(count * predicted[label] for label, count in actual.items()) / rows**2
        answers = batches[-1][3]
        # The model's own order comes first, so that a class keeps its number across restarts.
        for label in (*(answers.classes if answers else ()), *actual):
            if len(self._numbers) < MAX_CLASSES:
                self._numbers.setdefault(label, len(self._numbers))
        return Quality(
            rows=rows,
            accuracy=accuracy,
            kappa=(accuracy - chance) / (1 - chance) if chance < 1 else None,
            log_loss=_log_loss(batches),
            majority=max(actual.values()) / rows,
            last_label=sum(map(eq, previous, labels)) / rows,
            classes=self._recalls(actual, hits),
        )

    def _recalls(self, actual: Counter[Any], hits: Counter[Any]) -> tuple[ClassScore, ...]:
        scores = [
            ClassScore(number, str(label)[:_LABEL_CHARACTERS], actual[label], hits[label] / actual[label])
            for label, number in list(self._numbers.items())
            if label in actual
        ]
        if rest := [label for label in actual if label not in self._numbers]:
            rows = sum(actual[label] for label in rest)
            scores.append(ClassScore(MAX_CLASSES, "other", rows, sum(hits[label] for label in rest) / rows))
        return tuple(scores)


def _log_loss(batches: list[_Batch]) -> float | None:
    given = []
    for _, labels, _, answers in batches:
        if answers is not None:
            classes, probabilities = answers.classes, answers.probabilities
            for row in range(max(0, len(labels) - WINDOW_ROWS), len(labels)):
                try:
                    given.append(probabilities.item(row, classes.index(labels[row])))
                except (ValueError, IndexError):
                    given.append(0.0)
    return float(-np.log(np.maximum(given[-WINDOW_ROWS:], LEAST_PROBABILITY)).mean()) if given else None


def _errors(predictions: list[Any], labels: list[Any], previous: list[Any]) -> Quality:
    predicted, actual, before = (np.array(column, dtype=float) for column in (predictions, labels, previous))

    def mean(values: np.ndarray) -> float | None:
        values = values[~np.isnan(values)]
        return float(values.mean()) if values.size and np.isfinite(values.sum()) else None

    with np.errstate(over="ignore", invalid="ignore"):
        squared, variance = mean((predicted - actual) ** 2), mean((actual - actual.mean()) ** 2)
        return Quality(
            rows=len(labels),
            mae=mean(abs(predicted - actual)),
            rmse=None if squared is None else math.sqrt(squared),
            r2=1 - squared / variance if squared is not None and variance else None,
            last_label_mae=mean(abs(before - actual)),
        )
