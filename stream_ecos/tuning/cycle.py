"""One model's cycle of re-optimisation: window, background job, catch-up, trial and probation."""

import dataclasses
from collections import deque
from typing import Any

import msgspec

from stream_ecos.learners.breeding import Result
from stream_ecos.learners.contract import Learner
from stream_ecos.tuning.class_samples import ClassSamples
from stream_ecos.tuning.events import Event, Kind
from stream_ecos.tuning.gate import FEWEST_UNUSUAL, Comparison
from stream_ecos.tuning.importance import blended
from stream_ecos.tuning.job import Job, unusable
from stream_ecos.tuning.phases import (
    IDLE,
    CatchingUp,
    Collecting,
    Contest,
    Phase,
    Probation,
    Run,
    Searching,
    Trial,
)
from stream_ecos.tuning.schedule import Schedule
from stream_ecos.tuning.settings import TuningSettings

DECISIONS_KEPT = 20
KEPT = {"better": 0.5, "smaller": 0.9}
"""How much of a silent class a challenger must keep. One that only saves room has less excuse."""


class Record(msgspec.Struct):
    """What a tuner remembers from run to run."""

    first_parameters: dict[str, Any]
    """Those that the user chose, whose budgets stay the limit."""
    version: int = 0
    runs: int = 0
    contests: int = 0
    usual_error: float = 0.0
    margin_spent: float = 0.0
    """The error that smaller challengers have added so far."""
    last_best: dict[str, Any] | None = None
    importances: dict[str, float] = {}
    decisions: list[dict[str, Any]] = []


class Cycle:
    """The phases, from opening a window to the end of probation. `Tuner` brings the rows."""

    def __init__(self, model: Learner, settings: TuningSettings) -> None:
        self.model = model
        self.settings = settings
        self.phase: Phase = IDLE
        self._record = Record(model.parameters)
        self._schedule = Schedule(model.n_learned)
        self._samples = ClassSamples()
        self._events: deque[Event] | None = None

    @property
    def enabled(self) -> bool:
        return self.settings.enabled and self.model.task.supervised

    @property
    def version(self) -> int:
        """Goes up whenever the live model is replaced, or changed by hand."""
        return self._record.version

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """The latest verdicts, oldest first."""
        return self._record.decisions

    @property
    def importances(self) -> dict[str, float]:
        """The share by which the loss rose without each feature, largest first, over the windows searched so far."""
        return self._record.importances

    @property
    def busy(self) -> bool:
        return self.phase is not IDLE

    @property
    def rival(self) -> Learner | None:
        return self.phase.rival if isinstance(self.phase, Contest) else None

    @property
    def contest(self) -> int:
        """The number of the trial or probation under way, or 0."""
        return self._record.contests if isinstance(self.phase, Contest) else 0

    @property
    def nbytes(self) -> int:
        return self.model.nbytes + self.phase.nbytes + self._samples.nbytes

    def need(self, now: float) -> float:
        """0 if no window is wanted; otherwise, the higher the more urgent."""
        wanted = self.enabled and not self.busy
        return self._schedule.need(self.model.n_learned, now, self.settings) if wanted else 0.0

    def open_window(self, now: float) -> None:
        rows = self._schedule.window_rows(
            self.model.n_learned, self._samples.rows_for(FEWEST_UNUSUAL), self.settings
        )
        counts = dict(self._samples.counts)
        self.phase = Collecting(
            window_rows=rows, counts_before=counts, snapshot=self.model.copy(), opened=now
        )

    def take_job(self, now: float) -> Job | None:
        """The job, once the window is full or its time is up. It must be answered by `finish_job` or `fail_job`."""
        run, record = self.phase, self._record
        if not isinstance(run, Collecting):
            return None
        if len(run.journal) < run.window_rows and now - run.opened < self.settings.window_seconds:
            return None
        window = run.journal.pop(run.window_rows)
        if reason := unusable(window, self.settings):
            self._conclude("skipped", reason, {"rows": len(window.labels)})
            return None
        record.runs += 1
        self.phase = Searching(
            window_rows=run.window_rows, counts_before=run.counts_before, journal=run.journal
        )
        seed = self.settings.seed * 1_000_003 + record.runs
        return Job(run.snapshot, window, self.settings, seed, record.first_parameters, record.last_best)

    def finish_job(self, result: Result[Learner]) -> None:
        if isinstance(run := self.phase, Searching):
            self._record.last_best = result.params
            self._record.importances = blended(self.importances, result.importances)
            if result.changed:
                self.phase = CatchingUp(**vars(run), result=result)
            else:
                self._conclude("rejected", "unchanged", _describe(result))

    def fail_job(self, reason: str) -> None:
        if isinstance(self.phase, Run):
            self._conclude("failed", reason, {})

    def advance(self) -> bool:
        """Let a challenger learn some milliseconds' worth of the rows that it missed. True while more remain.

        This only reads the live model.
        """
        if not isinstance(run := self.phase, CatchingUp):
            return False
        challenger = run.result.model
        if not run.journal.complete:
            challenger = self.model.adopting(challenger)
        elif run.journal:
            run.journal.pop(max(1, min(2_000_000_000 // (challenger.nbytes + 200_000), 1000))).teach(
                challenger
            )
            if run.journal:
                return True
        if challenger.n_learned != self.model.n_learned:
            self._conclude("failed", "out_of_step", {})
            return False
        rows = min(self.settings.trial_rows, 3 * max(run.window_rows, self._samples.rows_for(FEWEST_UNUSUAL)))
        details = _describe(run.result) | {"caught_up": run.journal.complete}
        self._begin(Trial(challenger, self._comparison(rows), details, run.counts_before))
        return False

    def _comparison(self, rows: int) -> Comparison:
        return Comparison(rows, self.model.task.has_classes)

    def _begin(self, contest: Contest) -> None:
        self._record.contests += 1
        self.phase = contest

    def _judge_trial(self, trial: Trial) -> None:
        size_ratio = trial.rival.n_nodes / max(self.model.n_nodes, 1)
        margin = max(self.settings.margin - self._record.margin_spent, 0.0)
        if (verdict := trial.comparison.judge_challenger(size_ratio, margin)) is None:
            return
        details = trial.report(self.model)
        if verdict not in ("better", "smaller"):
            self._conclude("rejected", verdict, details)
        elif lost := self._samples.forgotten(self.model, trial.rival, trial.counts_before, KEPT[verdict]):
            self._conclude("rejected", "forgot_class", details | {"forgotten": list(map(str, lost[:10]))})
        else:
            former, self.model, self._record.version = self.model, trial.rival, self.version + 1
            self._conclude("promoted", verdict, details)
            rows = max(
                10,
                trial.comparison.most_rows // 4,
                min(self._samples.rows_for(2 * FEWEST_UNUSUAL), trial.comparison.most_rows),
            )
            spent = max(trial.comparison.excess_error().mean, 0.0)
            self._record.margin_spent += spent
            kept = {"parameters": details["parameters"]}
            self._begin(Probation(former, self._comparison(rows), kept, margin * (verdict == "smaller")))

    def _judge_probation(self, probation: Probation) -> None:
        if (verdict := probation.comparison.judge_probation(probation.allowed)) is None:
            return
        details = probation.report(self.model)
        if verdict == "rolled_back":
            self.model, self._record.version = probation.rival, self.version + 1
        self._conclude(verdict, "worse" if verdict == "rolled_back" else "held_up", details)

    def _emit(self, kind: Kind, reason: str, details: dict[str, Any] | None = None) -> None:
        self._events = self._events or deque(maxlen=100)
        self._events.append(Event(kind, reason, self.model.n_learned, details or {}))

    def _conclude(self, kind: Kind, reason: str, details: dict[str, Any]) -> None:
        self.phase = IDLE
        self._schedule.finished(self.model.n_learned)
        self._emit(kind, reason, details)
        decision = {"kind": kind, "reason": reason, "learned": self.model.n_learned, "version": self.version}
        decision |= {name: value for name, value in details.items() if name != "history"}
        self._record.decisions = [*self.decisions[1 - DECISIONS_KEPT :], decision]

    def drain_events(self) -> list[Event]:
        events, self._events = list(self._events or ()), None
        return events


def _describe(result: Result[Learner]) -> dict[str, Any]:
    return {"parameters": result.params, "history": [dataclasses.asdict(one) for one in result.history[-50:]]}
