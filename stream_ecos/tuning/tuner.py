"""A live model that is re-optimised as it serves.

The tuner has no threads and no clock. Its owner serves rows through it, and decides when and where jobs run.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers
from stream_ecos.learners.contract import Numbers, Rows
from stream_ecos.learners.labels import are_learned
from stream_ecos.storage import migrations
from stream_ecos.storage.archive import FORMAT_VERSION
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning import serving
from stream_ecos.tuning.class_samples import ClassSamples
from stream_ecos.tuning.cycle import Cycle, Record
from stream_ecos.tuning.events import Event
from stream_ecos.tuning.gate import MOST_LOSS
from stream_ecos.tuning.journal import LabelledRows
from stream_ecos.tuning.phases import (
    IDLE,
    Collecting,
    Contest,
    Probation,
    Run,
    Trial,
)
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tickets import Served, Ticket, as_served

__all__ = ["Event", "Served", "Ticket", "Tuner"]

TICK = 50
"""Verdicts fall when the rows learned pass a multiple of this, so that a caller can batch freely in between."""


class Tuner(Cycle):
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
        ticked = before // TICK < learned // TICK
        if isinstance(phase, Contest) and theirs is not None:
            losses = both_errors = np.array([errors, self._errors(theirs, batch)])
            if self.model.task.has_classes:
                losses = np.minimum(
                    [self.model.task.losses(one, batch.labels) for one in (ours, theirs)], MOST_LOSS
                )
            phase.comparison.add(np.where(both, losses, np.nan), both_errors, batch.labels, batch.weights)
        if self.model.task.has_classes:
            self._samples.observe(batch.rows, batch.labels, before)
            if ticked and len(self._samples.counts) > len(classes := self.model.classes):
                self._samples.keep_only(classes)
        if self._schedule.observe(self._as_shares(errors.tolist(), before), before, self.settings):
            self._emit("drift", "loss_rose")
        if isinstance(phase, Run):
            phase.journal.append(
                batch, np.inf if isinstance(phase, Collecting) else self.settings.backlog_rows
            )
        elif ticked:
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
        tuner._record = msgspec.convert(state["record"], Record)
        tuner._record.first_parameters = tuner.model.parameters | tuner._record.first_parameters
        tuner._schedule.last_run = int(state["last_run"])
        tuner._samples = ClassSamples.from_state(state["class_samples"])
        if tuner.enabled and state["contest"]:
            tuner.phase = Contest.from_state(state["contest"])
        return tuner
