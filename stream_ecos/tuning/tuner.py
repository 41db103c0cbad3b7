"""One model's cycle of re-optimisation: window, background job, catch-up, trial and probation.

The tuner has no threads and no clock. Its owner serves rows through it, and decides when and where jobs run.
"""

import bisect
import dataclasses
import statistics
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from stream_ecos.learners.contract import Rows
from stream_ecos.secos.optimise import Result
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning.contest import Contest
from stream_ecos.tuning.gate import Comparison
from stream_ecos.tuning.guard import Guard
from stream_ecos.tuning.job import Job
from stream_ecos.tuning.journal import Chunk, Journal, take
from stream_ecos.tuning.reports import Event, Kind, Served, Ticket
from stream_ecos.tuning.schedule import Schedule
from stream_ecos.tuning.settings import TuningSettings

__all__ = ["Event", "Served", "Ticket", "Tuner"]

DECISIONS_KEPT = 20
UNGUARDED_ROWS = 32  # a model keeps no guard sample before this, so that thousands of tiny ones stay small


@dataclass
class _Run:
    """From a window's opening until its challenger has caught up."""

    snapshot: Any
    """None once the job has been taken."""
    opened: float
    rows: int
    counts_before: dict[Hashable, int]
    journal: Journal | None = field(default_factory=Journal)
    """None if more rows came than the backlog may hold."""
    delays: list[int] = field(default_factory=list)
    result: Result[Any] | None = None


class _Record(msgspec.Struct):
    """What a tuner remembers from run to run."""

    max_nodes: int | None
    """The first model's budget, which stays the limit."""
    version: int = 0
    runs: int = 0
    contests: int = 0
    usual_error: float = 0.0
    last_best: dict[str, Any] | None = None
    decisions: list[dict[str, Any]] = []


class Tuner:
    def __init__(self, model: Any, settings: TuningSettings) -> None:
        self.model = model
        self.settings = settings
        self._regression = not hasattr(model, "predict_proba_one")
        self._record = _Record(model.parameters.get("max_nodes"))
        self._schedule = Schedule(settings, model.n_learned)
        self._guard = Guard()
        self._events: deque[Event] | None = None
        self._run: _Run | None = None
        self._contest: Contest | None = None

    @property
    def version(self) -> int:
        """Goes up whenever the live model is replaced."""
        return self._record.version

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """The latest verdicts, oldest first."""
        return self._record.decisions

    @property
    def busy(self) -> bool:
        return self._run is not None or self._contest is not None

    @property
    def nbytes(self) -> int:
        run, contest = self._run, self._contest
        held = (self.model, run and run.snapshot, run and run.journal, contest and contest.rival, self._guard)
        return sum(getattr(part, "nbytes", 0) for part in held)

    def serve(self, rows: Rows, labels: Sequence[Any], groups: Sequence[Hashable] | None = None) -> Served:
        """Answer each row, then learn it unless its label is None. The model may be replaced afterwards."""
        before, contest = self.model.n_learned, self._contest
        answers = self.model.serve(rows, labels)
        ours = answers.predictions
        theirs = contest.rival.serve(rows, labels).predictions if contest else []
        served = Served(
            ours,
            answers.probabilities,
            answers.classes,
            self.version,
            before,
            self._record.contests if contest else 0,
            theirs,
        )
        if not self.settings.enabled or self.model.n_learned == before:
            return served
        if self.model.n_learned - before < len(labels):
            kept = [i for i, label in enumerate(labels) if label is not None and label == label]
            served.learned_before = [before + bisect.bisect_left(kept, i) for i in range(len(labels))]
            rows, labels, ours = take(rows, kept), [labels[i] for i in kept], [ours[i] for i in kept]
            theirs, groups = theirs and [theirs[i] for i in kept], groups and [groups[i] for i in kept]
        losses = self._losses(ours, labels)
        if contest:
            contest.comparison.add(losses, self._losses(theirs, labels))
        self._after_learning(rows, labels, groups, losses, [0] * len(labels))
        return served

    def ticket(self, x: Any, prediction: Any) -> Ticket:
        """The ticket for a row to which the live model has just given `prediction`."""
        if self._contest:
            return self.model.n_learned, prediction, self._record.contests, self._contest.rival.predict_one(x)
        return self.model.n_learned, prediction, 0, None

    def learn_late(
        self,
        rows: Rows,
        labels: Sequence[Any],
        tickets: Sequence[Ticket],
        groups: Sequence[Hashable] | None = None,
    ) -> None:
        """Learn rows that were answered earlier. None of the labels may be None."""
        before, contest = self.model.n_learned, self._contest
        self.model.learn(rows, labels)
        if not self.settings.enabled:
            return
        losses = self._losses([ticket[1] for ticket in tickets], labels)
        if contest:
            contest.rival.learn(rows, labels)
            both = [i for i, ticket in enumerate(tickets) if ticket[2] == self._record.contests]
            theirs = self._losses([tickets[i][3] for i in both], [labels[i] for i in both])
            contest.comparison.add([losses[i] for i in both], theirs)
        self._after_learning(rows, labels, groups, losses, [before + i - t[0] for i, t in enumerate(tickets)])

    def _losses(self, predictions: Sequence[Any], labels: Sequence[Any]) -> list[float]:
        """0 or 1, where no answer is an error; or absolute errors, cut so that one wild target decides nothing."""
        pairs = zip(predictions, labels, strict=True)
        if not self._regression:
            return [0.0 if prediction == label else 1.0 for prediction, label in pairs]
        most = 30 * self._record.usual_error or 1e100
        return [min(most, abs(prediction - label)) for prediction, label in pairs]

    def _after_learning(
        self,
        rows: Rows,
        labels: Sequence[Any],
        groups: Sequence[Hashable] | None,
        losses: list[float],
        delays: list[int],
    ) -> None:
        learned = self.model.n_learned
        if self._regression:
            for i, loss in enumerate(losses):
                self._record.usual_error += (loss - self._record.usual_error) / min(
                    learned - len(losses) + i + 1, 500
                )
                losses[i] = min(loss / (4 * self._record.usual_error or 1.0), 1.0)
        elif learned > UNGUARDED_ROWS:
            early = max(UNGUARDED_ROWS + len(labels) - learned, 0)
            self._guard.observe(rows[early:], labels[early:])
        if self._schedule.observe(losses, learned):
            self._emit("drift", "loss_rose")
        if (run := self._run) and run.journal is not None:
            if run.snapshot is None and len(run.journal) + len(labels) > self.settings.backlog_rows:
                run.journal = None
            else:
                run.journal.append(
                    Chunk(take(rows, range(len(labels))), list(labels), list(groups or [None] * len(labels)))
                )
                run.delays += delays[: run.rows - len(run.delays)]
        if self._contest:
            self._judge(self._contest)

    def need(self, now: float) -> float:
        """0 if no window is wanted; otherwise, the higher the more urgent."""
        return (
            self._schedule.need(self.model.n_learned, now) if self.settings.enabled and not self.busy else 0.0
        )

    def open_window(self, now: float) -> None:
        rows = self._schedule.window_rows(self.model.n_learned)
        self._run = _Run(self.model.copy(), now, rows, dict(self._guard.counts))

    def take_job(self, now: float) -> Job | None:
        """The job, once the window is full or its time is up. It must be answered by `finish_job` or `fail_job`."""
        run = self._run
        if run is None or run.snapshot is None or run.journal is None:
            return None
        if len(run.journal) < run.rows and now - run.opened < self.settings.window_seconds:
            return None
        window = run.journal.pop(run.rows)
        if len(window.labels) < self.settings.fewest_rows or len(set(window.labels)) < 2:
            reason = (
                "one_class"
                if len(window.labels) >= self.settings.fewest_rows
                else "tiny"
                if window.labels
                else "idle"
            )
            self._conclude("skipped", reason, {"rows": len(window.labels)})
            return None
        self._record.runs += 1
        snapshot, run.snapshot, delay = run.snapshot, None, max(0, round(statistics.median(run.delays)))
        seed = self.settings.seed * 1_000_003 + self._record.runs
        return Job(
            snapshot, window, self.settings, seed, delay, self._record.max_nodes, self._record.last_best
        )

    def finish_job(self, result: Result[Any]) -> None:
        if self._run is None or self._run.snapshot is not None:
            return
        if self._record.max_nodes is not None:
            self._record.last_best = result.params
            if result.params == self.model.parameters:
                self._conclude("rejected", "unchanged", self._describe(result))
                return
        self._run.result = result

    def fail_job(self, reason: str) -> None:
        if self._run is not None:
            self._conclude("failed", reason, {})

    def advance(self) -> bool:
        """Let a challenger learn some milliseconds' worth of the rows that it missed. True while more remain.

        This only reads the live model.
        """
        run = self._run
        if run is None or run.result is None:
            return False
        challenger = run.result.model
        if run.journal is None:
            challenger = self.model.adopting(challenger)
        elif run.journal:
            cost = challenger.nbytes + 200_000
            challenger.learn(*run.journal.pop(max(1, min(2_000_000_000 // cost, 1000)))[:2])
            if run.journal:
                return True
        if challenger.n_learned != self.model.n_learned:
            self._conclude("failed", "out_of_step", {})
            return False
        rows = min(self.settings.trial_rows, 3 * run.rows)
        details = self._describe(run.result) | {"caught_up": run.journal is not None}
        self._start_contest(
            Contest(challenger, Comparison(rows, self._regression), details, run.counts_before)
        )
        self._run = None
        return False

    def _start_contest(self, contest: Contest) -> None:
        self._record.contests += 1
        self._contest = contest

    def _judge(self, contest: Contest) -> None:
        if (verdict := contest.verdict(self.model, self.settings.margin)) is None:
            return
        details = contest.report(self.model)
        if contest.counts_before is None:
            if verdict == "rolled_back":
                self.model, self._record.version = contest.rival, self.version + 1
                self._conclude("rolled_back", "worse", details)
            else:
                self._conclude("confirmed", "held_up", details)
        elif verdict not in ("better", "smaller"):
            self._conclude("rejected", verdict, details)
        elif lost := self._guard.forgotten(self.model, contest.rival, contest.counts_before):
            self._conclude(
                "rejected", "forgot_class", details | {"forgotten": [str(label) for label in lost[:10]]}
            )
        else:
            former, self.model, self._record.version = self.model, contest.rival, self.version + 1
            self._conclude("promoted", verdict, details)
            probation = Comparison(max(10, contest.comparison.most_rows // 4), self._regression)
            allowed = self.settings.margin if verdict == "smaller" else 0.0
            self._start_contest(
                Contest(former, probation, {"parameters": details["parameters"]}, None, allowed)
            )

    @staticmethod
    def _describe(result: Result[Any]) -> dict[str, Any]:
        return {
            "parameters": result.params,
            "history": [dataclasses.asdict(one) for one in result.history[-50:]],
        }

    def _emit(self, kind: Kind, reason: str, details: dict[str, Any] | None = None) -> None:
        self._events = self._events or deque(maxlen=100)
        self._events.append(Event(kind, reason, self.model.n_learned, details or {}))

    def _conclude(self, kind: Kind, reason: str, details: dict[str, Any]) -> None:
        self._run = self._contest = None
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
            "model": model_to_tree(self.model),
            "record": msgspec.structs.asdict(self._record),
            "last_run": self._schedule.last_run,
            "guard": self._guard.to_state(),
            "contest": self._contest and self._contest.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: TuningSettings) -> Self:
        tuner = cls(model_from_tree(state["model"]), settings)
        tuner._record = msgspec.convert(state["record"], _Record)
        tuner._schedule.last_run = int(state["last_run"])
        tuner._guard = Guard.from_state(state["guard"])
        if settings.enabled and state["contest"]:
            tuner._contest = Contest.from_state(state["contest"])
        return tuner
