"""The record that the consume loop keeps of its work, for metrics, probes and the live page to read."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any

from stream_ecos.evolution.engine import Generation
from stream_ecos.learners.contract import Answers
from stream_ecos.service.metrics.health import Health, State
from stream_ecos.service.metrics.histogram import Histogram
from stream_ecos.service.metrics.history import History
from stream_ecos.service.metrics.quality import Scorer
from stream_ecos.service.metrics.residents import Residents, Watched
from stream_ecos.service.metrics.status import DeadLetter, Mark, Point, Status, key_text
from stream_ecos.service.reasons import Reason

OUTCOMES = ("learned", "predicted", "joined", "waiting", "duplicate", "tombstone", "dead_letter")
RESULTS = ("promoted", "rejected", "failed")
BEHIND_SECONDS = 0.1
"""Learning is behind when records wait longer than this."""
_DETAIL_CHARACTERS = 300


def _zeros(*names: str) -> Counter[str]:
    """Series that exist from the start, since `increase` misses a series' first value."""
    return Counter(dict.fromkeys(names, 0))


class Monitor:
    """The loop's thread feeds it batch by batch, without locks; other threads read copies.

    Every string that it counts by becomes a metric label, so must come from a fixed set.
    """

    def __init__(self, topic: str, regression: bool = False, per_key: bool = False) -> None:
        self.topic = topic
        self.regression = regression
        self.per_key = per_key
        self.models_lock = threading.Lock()
        """Held while a live model is changed or read."""
        self.health = Health()
        self.scorer = Scorer(regression)
        self.residents = Residents()
        self.started = time.time()
        self.rows = 0
        self.records = _zeros(*OUTCOMES)
        self.dead_letter_reasons = _zeros(*map(str, Reason))
        self.unjoined_reasons = _zeros("expired", "unknown", "dropped")
        self.errors = _zeros("broker", "checkpoint", "produce")
        self.event_kinds = _zeros(*RESULTS, "drift", "rolled_back")
        self.skip_reasons = _zeros("tiny", "one_class", "idle")
        self.levels = {"lag": 0, "partitions": 0, "pending_labels": 0, "keys": 0}
        self.latencies = Histogram(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)
        self.checkpoint_durations = Histogram(0.01, 0.05, 0.25, 1, 5, 30)
        self.job_durations = Histogram(0.25, 1, 2.5, 10, 30, 120, 600)
        self.checkpoint_time: float | None = None
        self.checkpoint_bytes = 0
        self.unsaved_since: float | None = None
        self.optimising = False
        self.generation: Generation | None = None
        """The latest of the run under way, or of the last one."""
        self._records_at_checkpoint = 0
        self._records_at_beat = 0
        self._behind_until = 0.0
        self._marks: deque[Mark] = deque(maxlen=200)
        self._dead_letters: deque[tuple[float, str, str, int, int]] = deque(maxlen=20)
        self._history = History(Point(self.started, 0, 0.0, None, None, None, None, 0))
        self._sampled = time.monotonic()

    def beat(self) -> None:
        """Call once per turn of the loop."""
        records = self.records.total()
        self.health.beat(records - self.records["tombstone"], self.dead_letter_reasons)
        now = time.monotonic()
        if records == self._records_at_beat and not self.levels["lag"]:
            self._behind_until = 0.0
        self._records_at_beat = records
        if self.unsaved_since is None and records > self._records_at_checkpoint:
            self.unsaved_since = now
        if now - self._sampled >= 1:
            rate = (self.rows - self._history.latest.rows) / (now - self._sampled)
            quality = self.scorer.quality()
            scores = quality.accuracy, quality.mae, quality.majority, quality.last_label
            self._history.add(Point(time.time(), self.rows, rate, *scores, self.residents.nodes()))
            self._sampled = now

    def set_state(self, state: State) -> None:
        self.health.state = state

    def set(self, **levels: int) -> None:
        """Update any of `lag`, `partitions`, `pending_labels` and `keys`."""
        self.levels.update(levels)

    def attach(self, key: bytes | None, tuner: Watched) -> None:
        self.residents.attach(key, tuner)

    def detach(self, key: bytes | None) -> None:
        self.residents.detach(key)
        self.scorer.forget(key)

    def count(self, outcome: str, n: int = 1) -> None:
        self.records[outcome] += n

    def dead_letter(self, reason: str, detail: str, partition: int, offset: int) -> None:
        """Count a record as dead-lettered. Only the page shows `detail`, so it may quote the record."""
        self.records["dead_letter"] += 1
        self.dead_letter_reasons[str(reason)] += 1
        self._dead_letters.append((time.time(), str(reason), detail[:_DETAIL_CHARACTERS], partition, offset))

    def served(self, key: bytes | None, answers: Answers, labels: Sequence[Any]) -> None:
        """Note a model's answers. Both arguments are kept for a while, so must not change."""
        self.rows += len(labels)
        self.scorer.add(key, answers.predictions, labels, answers)

    def scored_late(self, key: bytes | None, predictions: Sequence[Any], labels: Sequence[Any]) -> None:
        self.scorer.add(key, predictions, labels, None)

    def unjoined(self, reason: str, n: int = 1) -> None:
        self.unjoined_reasons[reason] += n

    def latency(self, seconds: float, n: int = 1) -> None:
        self.latencies.observe(max(0.0, seconds), n)
        if seconds > BEHIND_SECONDS:
            self._behind_until = time.monotonic() + 2

    @property
    def behind(self) -> bool:
        return time.monotonic() < self._behind_until

    def checkpointed(self, seconds: float, nbytes: int) -> None:
        self.checkpoint_durations.observe(seconds)
        self.checkpoint_time = time.time()
        self.checkpoint_bytes += nbytes
        self._records_at_checkpoint = self.records.total()
        self.unsaved_since = None

    def error(self, kind: str) -> None:
        self.errors[kind] += 1

    def events(self, key: bytes | None, events: Iterable[Any]) -> None:
        """Note what `Tuner.drain_events` returned."""
        for event in events:
            self.event_kinds[event.kind] += 1
            if event.kind == "skipped":
                self.skip_reasons[event.reason] += 1
                continue
            if event.kind in ("promoted", "rolled_back"):
                self.residents.replaced(key)
            mark = Mark(time.time(), event.kind, event.reason, key_text(key), event.learned, event.details)
            self._marks.append(mark)

    def job_started(self, key: bytes | None) -> None:
        self.optimising = True
        self.generation = None

    def job_progress(self, generation: Generation) -> None:
        self.generation = generation

    def job_ended(self, seconds: float) -> None:
        self.optimising = False
        self.job_durations.observe(seconds)

    def status(self) -> Status:
        now, problem, latest = time.time(), self.health.problem(), self._history.latest
        correct, scored = self.scorer.correct, self.scorer.scored
        return Status(
            topic=self.topic,
            regression=self.regression,
            per_key=self.per_key,
            time=now,
            uptime=now - self.started,
            state=self.health.state,
            ready=problem is None,
            problem=problem,
            records=dict(self.records),
            rows=self.rows,
            learned=scored,
            rate=latest.rate,
            quality=self.scorer.quality(),
            overall_accuracy=correct / scored if scored and not self.regression else None,
            nodes=self.residents.nodes(),
            models=len(self.residents.tuners),
            lag=self.levels["lag"],
            checkpoint_time=self.checkpoint_time,
            optimisations={result: self.event_kinds[result] for result in RESULTS},
            optimising=self.optimising,
            generation=self.generation if self.optimising else None,
            history=self._history.whole(),
            recent=self._history.recent(),
            events=tuple(self._marks),
            dead_letters=tuple(DeadLetter(*letter) for letter in tuple(self._dead_letters)),
            dead_letter_reasons={why: n for why, n in dict(self.dead_letter_reasons).items() if n},
        )
