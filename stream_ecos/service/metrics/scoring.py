"""Scoring the published answers against their labels. Batches are noted as they pass, and scored many at a time."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers, joined
from stream_ecos.learners.tasks import Task
from stream_ecos.service.metrics.keys import KeyScores
from stream_ecos.service.metrics.scorecards import Quality, scorecard_for
from stream_ecos.service.stages import Key

_ROWS_AT_A_TIME = 2000


class Scorer:
    """One thread adds, and any may read. Every reader sees all that was added."""

    def __init__(
        self, task: Task, options_for: Callable[[list[Any]], AnswerOptions] = lambda _: PLAIN
    ) -> None:
        """`options_for` is given the classes, since the positive one is written in their type."""
        self._task = task
        self._options_for = options_for
        self._scorecard = scorecard_for(task)
        self._key_scores = KeyScores(task)
        self._noted: deque[tuple[Sequence[Key], Answers, Sequence[Any]]] = deque()
        self._noted_rows = 0
        self._scored = self._correct = 0
        self._cached: dict[bool, Quality] = {}
        self._lock = threading.Lock()

    def add(self, keys: Sequence[Key], answers: Answers, labels: Sequence[Any]) -> None:
        """Note a key, an answer and a label or None for each row. They are kept a while, so must not change."""
        self._noted.append((keys, answers, labels))
        self._noted_rows += len(labels)
        if self._noted_rows >= _ROWS_AT_A_TIME:
            self._noted_rows = 0
            with self._lock:
                self._score_noted()

    @property
    def key_scores(self) -> KeyScores:
        with self._lock:
            self._score_noted()
        return self._key_scores

    def totals(self) -> tuple[int, int | None]:
        """The rows scored since the start and, where a task has classes, how many of them were right."""
        with self._lock:
            self._score_noted()
            return self._scored, self._correct if self._task.has_classes else None

    def quality(self, *, whole: bool = True) -> Quality:
        with self._lock:
            self._score_noted()
            if whole not in self._cached:
                self._cached[whole] = self._scorecard.quality(whole=whole)
            return self._cached[whole]

    def _score_noted(self) -> None:
        batches = []
        for _ in range(len(self._noted)):
            keys, answers, labels = self._noted.popleft()
            if None in labels:
                self._key_scores.enrol(keys)
                if not any(known := [label is not None for label in labels]):
                    continue
                keys, labels = list(compress(keys, known)), list(compress(labels, known))
                answers = answers.take(np.array(known))
            if labels:
                batches.append((keys, answers, labels))
        if batches:
            all_keys, all_answers, all_labels = zip(*batches, strict=True)
            self._score([*chain(*all_keys)], joined([*all_answers]), [*chain(*all_labels)])

    def _score(self, keys: list[Key], answers: Answers, labels: list[Any]) -> None:
        options = self._options_for(answers.classes or labels[:1])
        published = self._task.decided(answers, options)
        errors = self._task.errors(published.predictions, labels)
        self._scorecard.add(published, labels, options, self._key_scores.add(keys, errors, labels))
        self._scored += len(labels)
        self._correct += int((errors == 0).sum())
        self._cached.clear()
