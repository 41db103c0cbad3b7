"""The record that the consume loop keeps of its work, for metrics, probes and the live page to read."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, get_args

from stream_ecos.learners.answers import Answers
from stream_ecos.learners.breeding import Generation
from stream_ecos.service.metrics.alarms import Alarms
from stream_ecos.service.metrics.diagnosis import diagnose
from stream_ecos.service.metrics.health import Health, State
from stream_ecos.service.metrics.histogram import Histogram
from stream_ecos.service.metrics.history import History
from stream_ecos.service.metrics.keys import KeyScores
from stream_ecos.service.metrics.scoring import Scorer
from stream_ecos.service.metrics.status import DeadLetter, Mark, Point, Status
from stream_ecos.service.metrics.text import key_query, key_text
from stream_ecos.service.models.view import ModelsView, Totals
from stream_ecos.service.reasons import Reason
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Key, Outcome

RESULTS = ("promoted", "rejected", "failed")
FIELD_EVENTS = (
    "kind_changes",
    "unit_changes",
    "wrong_kind",
    "unknown_rows",
    "names_over_limit",
    "columns_freed",
)
"""The models' counters that tell how the fields of the records have changed."""
BEHIND_SECONDS = 0.1
"""Learning is behind when records wait longer than this."""
_DETAIL_CHARACTERS = 500


def _zeros(*names: str) -> Counter[str]:
    """Series that exist from the start, since `increase` misses a series' first value."""
    return Counter(dict.fromkeys(names, 0))


class _NoModels:
    """The view until the daemon has made its store."""

    def reading(self, key: Key, *, briefly: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def featured(self) -> None:
        return None

    def totals(self) -> Totals:
        return Totals()

    def nodes_of(self, key: Key) -> int:
        return 0

    def counts(self) -> dict[str, int]:
        return {}


class Monitor:
    """The loop's thread feeds it batch by batch, and other threads read copies.

    Every string that it counts by becomes a metric label, so must come from a fixed set.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.task = settings.model.task
        self.per_key = settings.model.per == "key"
        self.models: ModelsView = _NoModels()
        self.health = Health(settings.http.stall_seconds)
        self.scorer = Scorer(self.task, settings.answers.options)
        self.alarms = Alarms()
        self.anomaly, self.drifted = self.alarms.anomaly, self.alarms.drifted
        self.started = time.time()
        self.rows = 0
        self.records = _zeros(*get_args(Outcome))
        self.dead_letter_reasons = _zeros(*map(str, Reason))
        self.dead_letter_details: dict[str, str] = {}
        """The latest of each reason."""
        self.unjoined_reasons = _zeros("expired", "unknown", "dropped", "replaced", "forgotten")
        self.errors = _zeros("broker", "checkpoint", "produce")
        self.event_kinds = _zeros(*RESULTS, "drift", "rolled_back")
        self.skip_reasons = _zeros("tiny", "one_class", "idle")
        self.levels: dict[str, float] = {"records_in_topic": -1}
        self.levels |= _zeros("lag", "partitions", "pending_labels", "waiting_bytes", "waiting_fill")
        self.levels |= _zeros("unsaved_seconds")
        self.latencies = Histogram(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)
        self.checkpoint_durations = Histogram(0.01, 0.05, 0.25, 1, 5, 30)
        self.job_durations = Histogram(0.25, 1, 2.5, 10, 30, 120, 600)
        self.checkpoint_time: float | None = None
        self.checkpoint_bytes = 0
        self.optimising = False
        self.generation: Generation | None = None
        """The latest of the run under way, or of the last one."""
        self._records_at_beat = 0
        self._behind_until = 0.0
        self._marks: deque[Mark] = deque(maxlen=200)
        self._dead_letters: deque[tuple[float, str, str, int, int]] = deque(maxlen=20)
        self._history = History(Point(self.started))
        self._sampled = time.monotonic()

    def beat(self) -> None:
        """Call once per turn of the loop."""
        records = self.records.total()
        self.health.beat(
            records - self.records["tombstone"] - self.records["no_row"], self.dead_letter_reasons
        )
        if records == self._records_at_beat and not self.levels["lag"]:
            self._behind_until = 0.0
        self._records_at_beat = records
        if (now := time.monotonic()) - self._sampled >= 1:
            self._sample(now - self._sampled)
            self._sampled = now

    def _sample(self, seconds: float) -> None:
        quality, totals = self.scorer.quality(whole=False), self.models.totals()
        scores = {name: getattr(quality, name) for name in Point.SCORES}
        if flagged := self.scorer.flagged():
            scores["anomaly_share"] = flagged.recent_share
        rate = (self.rows - self._history.latest.rows) / seconds
        self._history.add(
            Point(time.time(), self.rows, rate, totals.nodes if totals.keys else None, **scores)
        )

    def set_state(self, state: State) -> None:
        self.health.state = state

    def set(self, **levels: float) -> None:
        """Update any of `levels`."""
        self.levels.update(levels)

    def count(self, outcome: str, n: int = 1) -> None:
        self.records[outcome] += n

    def dead_letter(
        self, reason: str, detail: str, partition: int, offset: int, counted: bool = False
    ) -> None:
        """Count a dead letter, and its record unless that is `counted`. `detail` may quote the record."""
        reason, detail = str(reason), detail[:_DETAIL_CHARACTERS]
        self.records["dead_letter"] += not counted
        self.dead_letter_details[reason] = detail
        self.dead_letter_reasons[reason] += 1
        self._dead_letters.append((time.time(), reason, detail, partition, offset))

    def served(self, keys: Sequence[Key], answers: Answers, labels: Sequence[Any]) -> None:
        """Note each row's key, answer and label, which may be None. They are kept a while, so must not change."""
        self.rows += len(labels)
        self.scorer.add(keys, answers, labels)

    def scored_late(self, keys: Sequence[Key], answers: Answers, labels: Sequence[Any]) -> None:
        """Likewise for late labels, with the answers that their rows were given."""
        self.scorer.add(keys, answers, labels, late=True)

    @property
    def key_scores(self) -> KeyScores:
        return self.scorer.key_scores

    def unjoined(self, reason: str, n: int = 1) -> None:
        self.unjoined_reasons[reason] += n

    def latency(self, seconds: float, n: int = 1) -> None:
        self.latencies.observe(max(0.0, seconds), n)
        if seconds > BEHIND_SECONDS:
            self._behind_until = time.monotonic() + 2

    @property
    def behind(self) -> bool:
        return time.monotonic() < self._behind_until

    def restored(self, written: float) -> None:
        """Note the time of a checkpoint that the daemon has gone on from."""
        self.checkpoint_time = max(self.checkpoint_time or written, written)

    def checkpointed(self, seconds: float, nbytes: int) -> None:
        self.checkpoint_durations.observe(seconds)
        self.checkpoint_time = time.time()
        self.checkpoint_bytes += nbytes

    def error(self, kind: str) -> None:
        self.errors[kind] += 1

    def events(self, key: Key, events: Iterable[Any]) -> None:
        """Note what `Tuner.drain_events` returned."""
        for event in events:
            self.event_kinds[event.kind] += 1
            if event.kind == "skipped":
                self.skip_reasons[event.reason] += 1
            else:
                about = event.kind, event.reason, key_text(key), key_query(key), event.learned, event.details
                self._marks.append(Mark(time.time(), *about))

    def job_started(self, key: Key) -> None:
        self.optimising = True
        self.generation = None

    def job_progress(self, generation: Generation) -> None:
        self.generation = generation

    def job_ended(self, seconds: float) -> None:
        self.optimising = False
        self.job_durations.observe(seconds)

    def field_events(self) -> dict[str, int]:
        counters = self.models.counts()
        return {event: counters.get(event, 0) for event in FIELD_EVENTS}

    def status(self) -> Status:
        now, problem, totals = time.time(), self.health.problem(), self.models.totals()
        (scored, correct), keys = self.scorer.totals(), self.key_scores.counts()
        return Status(
            topic=self.settings.kafka.topic,
            model=self.settings.model_name,
            task=self.task.name,
            per_key=self.per_key,
            time=now,
            uptime=now - self.started,
            state=self.health.state,
            ready=problem is None,
            problem=problem,
            problems=diagnose(self, keys),
            records=dict(self.records),
            rows=self.rows,
            learned=scored,
            rate=self._history.latest.rate,
            quality=self.scorer.quality(),
            overall_accuracy=correct / scored if scored and correct is not None else None,
            flagged=self.scorer.flagged(),
            anomalies=tuple(self.alarms.anomalies),
            drifts=tuple(self.alarms.drifts),
            keys=keys,
            nodes=totals.nodes,
            models=totals.keys,
            lag=int(self.levels["lag"]),
            waiting=int(self.levels["pending_labels"]),
            unjoined={why: n for why, n in dict(self.unjoined_reasons).items() if n},
            field_events={event: n for event, n in self.field_events().items() if n},
            checkpoint_time=self.checkpoint_time,
            optimiser_enabled=self.settings.optimiser.enabled and self.task.supervised,
            optimisations={result: self.event_kinds[result] for result in RESULTS},
            optimising=self.optimising,
            generation=self.generation if self.optimising else None,
            history=self._history.whole(),
            recent=self._history.recent(),
            events=tuple(self._marks),
            dead_letters=tuple(DeadLetter(*letter) for letter in tuple(self._dead_letters)),
            dead_letter_reasons={why: n for why, n in dict(self.dead_letter_reasons).items() if n},
        )
