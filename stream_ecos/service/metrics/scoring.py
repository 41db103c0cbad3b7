"""Scoring the published answers against their labels. Batches are noted as they pass, and scored many at a time."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers, joined
from stream_ecos.learners.tasks import Task
from stream_ecos.service.metrics.keys import KeyScores
from stream_ecos.service.metrics.scorecards import LONG_WINDOW_ROWS, Quality, scorecard_for
from stream_ecos.service.metrics.window import Window
from stream_ecos.service.stages import Key

_ROWS_AT_A_TIME = 2000


@dataclass(frozen=True, slots=True)
class Flagged:
    """How many rows a detector has called anomalies. Those of its warm-up are not judged."""

    judged: int
    anomalies: int
    recent_rows: int
    recent_share: float | None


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
        self._noted: deque[tuple[Sequence[Key], Answers, Sequence[Any], bool]] = deque()
        self._noted_rows = 0
        self._scored = self._correct = 0
        self._flags = Window(LONG_WINDOW_ROWS)
        self._judged = self._anomalies = 0
        self._cached: dict[bool, Quality] = {}
        self._lock = threading.Lock()

    def add(self, keys: Sequence[Key], answers: Answers, labels: Sequence[Any], late: bool = False) -> None:
        """Note a key, an answer and a label or None for each row. They are kept a while, so must not change."""
        self._noted.append((keys, answers, labels, late))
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

    def flagged(self) -> Flagged | None:
        """None for a task that learns from labels."""
        if self._task.supervised:
            return None
        with self._lock:
            self._score_noted()
            share = float(self._flags.last("flag", LONG_WINDOW_ROWS).mean()) if self._flags else None
            return Flagged(self._judged, self._anomalies, len(self._flags), share)

    def quality(self, *, whole: bool = True) -> Quality:
        with self._lock:
            self._score_noted()
            if whole not in self._cached:
                self._cached[whole] = self._scorecard.quality(whole=whole)
            return self._cached[whole]

    def _score_noted(self) -> None:
        noted, batches = [self._noted.popleft() for _ in range(len(self._noted))], []
        if not self._task.supervised and (fresh := [batch for batch in noted if not batch[3]]):
            all_keys = chain.from_iterable(batch[0] for batch in fresh)
            self._count_flags([*all_keys], [*chain.from_iterable(batch[1].predictions for batch in fresh)])
        for keys, answers, labels, _ in noted:
            if None in labels:
                self._key_scores.enrol(keys)
                if not any(known := [label is not None for label in labels]):
                    continue
                keys, labels = list(compress(keys, known)), list(compress(labels, known))
                answers = answers.take(np.array(known))
            if labels:
                batches.append((keys, answers, labels))
        if batches:
            some_keys, some_answers, some_labels = zip(*batches, strict=True)
            self._score([*chain(*some_keys)], joined([*some_answers]), [*chain(*some_labels)])

    def _count_flags(self, keys: list[Key], predictions: list[bool | None]) -> None:
        flags = np.array(predictions, float)
        self._key_scores.add(keys, flags, np.zeros(len(keys)).tolist())
        flags = flags[~np.isnan(flags)] > 0
        self._flags.extend(flag=flags)
        self._judged += len(flags)
        self._anomalies += int(flags.sum())

    def _score(self, keys: list[Key], answers: Answers, labels: list[Any]) -> None:
        options = self._options_for(answers.classes or labels[:1])
        published = self._task.decided(answers, options)
        errors = self._task.errors(published.predictions, labels)
        supervised = self._task.supervised
        repeat_errors = (
            self._key_scores.add(keys, errors, labels) if supervised else np.full(len(keys), np.nan)
        )
        self._scorecard.add(published, labels, options, repeat_errors)
        self._scored += len(labels)
        self._correct += int((errors == 0).sum())
        self._cached.clear()
