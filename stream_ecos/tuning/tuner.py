"""One model's cycle of re-optimisation: window, background job, catch-up, trial and probation.

The tuner has no threads and no clock. Its owner serves rows through it, and decides when and where jobs run.
"""

import dataclasses
from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers
from stream_ecos.learners.breeding import Result
from stream_ecos.learners.contract import Learner, Numbers, Rows
from stream_ecos.learners.labels import are_learned
from stream_ecos.storage import migrations
from stream_ecos.storage.archive import FORMAT_VERSION
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning import serving
from stream_ecos.tuning.class_samples import ClassSamples
from stream_ecos.tuning.events import Event, Kind
from stream_ecos.tuning.gate import FEWEST_UNUSUAL, MOST_LOSS, Comparison
from stream_ecos.tuning.importance import blended
from stream_ecos.tuning.job import Job, unusable
from stream_ecos.tuning.journal import LabelledRows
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
from stream_ecos.tuning.tickets import Served, Ticket, as_served

__all__ = ["Event", "Served", "Ticket", "Tuner"]

DECISIONS_KEPT = 20
TICK = 50
"""Verdicts fall when the rows learned pass a multiple of this, so that a caller can batch freely in between."""


class _Record(msgspec.Struct):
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


class Tuner:
    def __init__(self, model: Learner, settings: TuningSettings) -> None:
        self.model = model
        self.settings = settings
        self.phase: Phase = IDLE
        self._record = _Record(model.parameters)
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

    # Rows

    def serve(
        self,
        rows: Rows,
        labels: Sequence[Any],
        groups: Sequence[Hashable] | None = None,
        weights: Numbers | None = None,
        options: AnswerOptions = PLAIN,
    ) -> Served:
        """Answer each row, then learn it unless its label is None. The model may be replaced afterwards."""
        before, rival = self.model.n_learned, self.rival
        served = serving.serve(self.model, rows, labels, weights, options)
        served.version, served.contest = self.version, self.contest
        served.rival = theirs = None if rival is None else rival.serve(rows, labels, weights)
        if self.enabled and (count := self.model.n_learned - before):
            batch, ours = LabelledRows.of(rows, labels, weights, None, groups), served
            if count < len(labels):
                kept = np.flatnonzero(are_learned(labels, weights)).tolist()
                batch, ours, theirs = batch.take(kept), ours.take(kept), theirs and theirs.take(kept)
            self._review(batch, ours, theirs)
        return served

    def learn_late(
        self,
        rows: Rows,
        labels: Sequence[Any],
        tickets: Sequence[Ticket],
        groups: Sequence[Hashable] | None = None,
        weights: Numbers | None = None,
    ) -> Answers:
        """Learn rows that were answered earlier, and return those answers. None of the labels may be None."""
        batch = serving.late_rows(self.model, rows, labels, tickets, weights, groups)
        batch.teach(self.model)
        if self.rival is not None:
            batch.teach(self.rival)
        return self.review(batch, tickets)

    def review(self, batch: LabelledRows, tickets: Sequence[Ticket]) -> Answers:
        """The rest of `learn_late`, for the rows that the live model and its rival have learned last."""
        classes = batch.labels if self.model.task.has_classes else None
        ours = answers = as_served(tickets, classes)
        if self.enabled and batch.weights.any():
            if not batch.weights.all():
                kept = np.flatnonzero(batch.weights).tolist()
                batch, ours, tickets = batch.take(kept), ours.take(kept), [tickets[i] for i in kept]
            theirs = as_served(tickets, classes, rival=True) if (contest := self.contest) else None
            self._review(batch, ours, theirs, np.array([ticket.contest == contest for ticket in tickets]))
        return answers

    def _review(self, batch: LabelledRows, ours: Answers, theirs: Answers | None, both: Any = True) -> None:
        """Take note of rows that have just been learned. `both` marks those that the rival answered too."""
        phase, learned = self.phase, self.model.n_learned
        before, errors = learned - len(batch.labels), self._errors(ours, batch)
        if isinstance(phase, Contest) and theirs is not None:
            losses = both_errors = np.array([errors, self._errors(theirs, batch)])
            if self.model.task.has_classes:
                losses = np.minimum(
                    [self.model.task.losses(one, batch.labels) for one in (ours, theirs)], MOST_LOSS
                )
            phase.comparison.add(np.where(both, losses, np.nan), both_errors, batch.labels, batch.weights)
        if self.model.task.has_classes:
            self._samples.observe(batch.rows, batch.labels, before)
            if before // TICK < learned // TICK and len(self._samples.counts) > len(
                classes := self.model.classes
            ):
                self._samples.keep_only(classes)
        if self._schedule.observe(self._as_shares(errors.tolist(), before), before, self.settings):
            self._emit("drift", "loss_rose")
        if isinstance(phase, Run):
            phase.journal.append(
                batch, np.inf if isinstance(phase, Collecting) else self.settings.backlog_rows
            )
        elif before // TICK < learned // TICK:
            if isinstance(phase, Trial):
                self._judge_trial(phase)
            elif isinstance(phase, Probation):
                self._judge_probation(phase)

    def _errors(self, answers: Answers, batch: LabelledRows) -> np.ndarray:
        """They are cut, so that one wild target decides nothing."""
        errors = self.model.task.errors(answers.predictions, batch.labels)
        return np.minimum(np.where(np.isnan(errors), 0.0, errors), 30 * self._record.usual_error or 1e100)

    def _as_shares(self, errors: list[float], before: int) -> list[float]:
        """Errors from 0 to 1, for the drift detector."""
        if not self.model.task.has_classes:
            usual = self._record.usual_error
            for i, error in enumerate(errors):
                usual += (error - usual) / min(before + i + 1, 500)
                errors[i] = min(error / (4 * usual or 1.0), 1.0)
            self._record.usual_error = usual
        return errors

    # Changes by hand. Each ends the run or contest under way, whose other model would undo it.

    def configure(self, **parameters: Any) -> None:
        """Change the live model's parameters, and keep what it has learned. A budget becomes the new limit."""
        self.model.configure(**parameters)
        self._record.first_parameters |= {name: self.model.parameters[name] for name in parameters}
        self._record.last_best = None
        self._interrupt()

    def forget_class(self, label: Any) -> bool:
        if known := self.model.forget_class(label):
            self._samples.keep_only(self.model.classes)
            self._interrupt()
        return known

    def forget_feature(self, name: Hashable) -> bool:
        if known := self.model.forget_feature(name):
            self._record.importances = {}
            self._interrupt()
        return known

    def _interrupt(self) -> None:
        self.phase = IDLE
        self._record.version += 1

    # The cycle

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
        elif lost := self._samples.forgotten(self.model, trial.rival, trial.counts_before):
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

    def to_state(self) -> dict[str, Any]:
        """All but a run under way, which starts again after a restart. A trial or probation goes on."""
        return {
            "format": FORMAT_VERSION,
            "model": model_to_tree(self.model),
            "record": msgspec.structs.asdict(self._record),
            "last_run": self._schedule.last_run,
            "class_samples": self._samples.to_state(),
            "contest": self.phase.to_state() if isinstance(self.phase, Contest) else None,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: TuningSettings) -> Self:
        state = migrations.current_tuner(state)
        tuner = cls(model_from_tree(state["model"]), settings)
        tuner._record = msgspec.convert(state["record"], _Record)
        tuner._record.first_parameters = tuner.model.parameters | tuner._record.first_parameters
        tuner._schedule.last_run = int(state["last_run"])
        tuner._samples = ClassSamples.from_state(state["class_samples"])
        if tuner.enabled and state["contest"]:
            tuner.phase = Contest.from_state(state["contest"])
        return tuner


def _describe(result: Result[Learner]) -> dict[str, Any]:
    return {"parameters": result.params, "history": [dataclasses.asdict(one) for one in result.history[-50:]]}
