"""One model's cycle of re-optimisation: window, background job, catch-up, trial and probation.

The tuner has no threads and no clock. Its owner serves rows through it, and decides when and where jobs run.
"""

import bisect
import dataclasses
import statistics
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import msgspec

from stream_ecos.estimators.labels import from_json, to_json
from stream_ecos.estimators.learner import Answers, Rows
from stream_ecos.evolution.optimise import Result
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning.gate import Comparison
from stream_ecos.tuning.guard import Guard
from stream_ecos.tuning.job import Job
from stream_ecos.tuning.journal import Chunk, Journal, take
from stream_ecos.tuning.schedule import Schedule
from stream_ecos.tuning.settings import TuningSettings

Kind = Literal["promoted", "rejected", "failed", "rolled_back", "confirmed", "skipped", "drift"]
Ticket = Sequence[Any]
"""[rows learned when a row was answered, the answer, the contest then under way or 0, the rival's answer]"""

DECISIONS_KEPT = 20
UNGUARDED_ROWS = 32  # a model keeps no guard sample before this, so that thousands of tiny ones stay small


@dataclass(frozen=True, slots=True)
class Event:
    kind: Kind
    reason: str
    """A slug from a fixed set."""
    learned: int
    details: dict[str, Any]


@dataclass(slots=True)
class Served(Answers):
    version: int
    _learned_before: list[int] | int
    _contest: int
    _rival_predictions: list[Any] | None

    def ticket(self, i: int) -> list[Any]:
        """What `learn_late` needs with row `i`'s label, to judge the answers as they were served."""
        learned = self._learned_before if isinstance(self._learned_before, int) else self._learned_before[i]
        return [
            learned,
            self.predictions[i],
            self._contest,
            self._rival_predictions and self._rival_predictions[i],
        ]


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


@dataclass
class _Contest:
    """The live model beside a challenger on trial, or beside the model that it replaced."""

    rival: Any
    comparison: Comparison
    details: dict[str, Any]
    counts_before: dict[Hashable, int] | None
    """The guard's counts when the challenger's window opened; None on probation."""
    allowed: float = 0.0


class Tuner:
    def __init__(self, model: Any, settings: TuningSettings) -> None:
        self.model = model
        self.settings = settings
        self.version = 0
        """Goes up whenever the live model is replaced."""
        self.decisions: list[dict[str, Any]] = []
        self._regression = not hasattr(model, "predict_proba_one")
        self._max_nodes = model.parameters.get("max_nodes")
        self._schedule = Schedule(settings, model.n_learned)
        self._guard = Guard()
        self._events: deque[Event] | None = None
        self._run: _Run | None = None
        self._contest: _Contest | None = None
        self._contests = self._runs = 0
        self._last_best: dict[str, Any] | None = None
        self._usual_error = 0.0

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
        ours, theirs = answers.predictions, contest and contest.rival.serve(rows, labels).predictions
        served = Served(
            ours,
            answers.probabilities,
            answers.classes,
            self.version,
            before,
            self._contests if contest else 0,
            theirs,
        )
        if not self.settings.enabled or self.model.n_learned == before:
            return served
        if self.model.n_learned - before < len(labels):
            kept = [i for i, label in enumerate(labels) if label is not None and label == label]
            served._learned_before = [before + bisect.bisect_left(kept, i) for i in range(len(labels))]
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
            return self.model.n_learned, prediction, self._contests, self._contest.rival.predict_one(x)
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
            both = [i for i, ticket in enumerate(tickets) if ticket[2] == self._contests]
            theirs = self._losses([tickets[i][3] for i in both], [labels[i] for i in both])
            contest.comparison.add([losses[i] for i in both], theirs)
        self._after_learning(rows, labels, groups, losses, [before + i - t[0] for i, t in enumerate(tickets)])

    def _losses(self, predictions: Sequence[Any], labels: Sequence[Any]) -> list[float]:
        """0 or 1, where no answer is an error; or absolute errors, cut so that one wild target decides nothing."""
        pairs = zip(predictions, labels, strict=True)
        if not self._regression:
            return [0.0 if prediction == label else 1.0 for prediction, label in pairs]
        most = 30 * self._usual_error or 1e100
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
                self._usual_error += (loss - self._usual_error) / min(learned - len(losses) + i + 1, 500)
                losses[i] = min(loss / (4 * self._usual_error or 1.0), 1.0)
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
        self._runs += 1
        snapshot, run.snapshot, delay = run.snapshot, None, max(0, round(statistics.median(run.delays)))
        seed = self.settings.seed * 1_000_003 + self._runs
        return Job(snapshot, window, self.settings, seed, delay, self._max_nodes, self._last_best)

    def finish_job(self, result: Result[Any]) -> None:
        if self._run is None:
            return
        if self._max_nodes is not None:
            self._last_best = result.params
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
        rows = min(self.settings.trial_rows, 3 * run.rows)
        details = self._describe(run.result) | {"caught_up": run.journal is not None}
        self._start_contest(
            _Contest(challenger, Comparison(rows, self._regression), details, run.counts_before)
        )
        self._run = None
        return False

    def _start_contest(self, contest: _Contest) -> None:
        self._contests += 1
        self._contest = contest

    def _judge(self, contest: _Contest) -> None:
        comparison, on_trial = contest.comparison, contest.counts_before is not None
        verdict: str | None
        if on_trial:
            verdict = comparison.judge_challenger(
                contest.rival.n_nodes / max(self.model.n_nodes, 1), self.settings.margin
            )
        else:
            verdict = comparison.judge_probation(contest.allowed)
        if verdict is None:
            return
        scores = [
            {"loss": loss, "nodes": model.n_nodes}
            for loss, model in zip(comparison.mean_losses(), (self.model, contest.rival), strict=True)
        ]
        old, new = scores if on_trial else scores[::-1]
        details = contest.details | {
            "live": old,
            "challenger": new,
            "rows": comparison.rows,
            "standard_error": comparison.estimate()[1],
        }
        if contest.counts_before is None:
            if verdict == "rolled_back":
                self.model, self.version = contest.rival, self.version + 1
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
            former, self.model, self.version = self.model, contest.rival, self.version + 1
            self._conclude("promoted", verdict, details)
            probation = Comparison(max(10, comparison.most_rows // 4), self._regression)
            allowed = self.settings.margin if verdict == "smaller" else 0.0
            self._start_contest(
                _Contest(former, probation, {"parameters": details["parameters"]}, None, allowed)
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
        self.decisions = [*self.decisions[1 - DECISIONS_KEPT :], decision]

    def drain_events(self) -> list[Event]:
        events, self._events = list(self._events or ()), None
        return events

    def to_state(self) -> dict[str, Any]:
        """All but a run under way, which starts again after a restart. A trial or probation goes on."""
        state = {
            "model": model_to_tree(self.model),
            "guard": self._guard.to_state(),
            "progress": msgspec.to_builtins(
                _Progress(
                    self.version,
                    self._runs,
                    self._contests,
                    self._schedule.last_run,
                    self._usual_error,
                    self._max_nodes,
                    self._last_best,
                    self.decisions,
                )
            ),
        }
        if contest := self._contest:
            counts = contest.counts_before
            state["contest"] = {
                "rival": model_to_tree(contest.rival),
                "comparison": msgspec.to_builtins(contest.comparison),
                "details": contest.details,
                "counts_before": None
                if counts is None
                else [[to_json(label), n] for label, n in counts.items()],
                "allowed": contest.allowed,
            }
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: TuningSettings) -> Self:
        tuner = cls(model_from_tree(state["model"]), settings)
        saved = msgspec.convert(state["progress"], _Progress)
        tuner.version, tuner.decisions, tuner._runs, tuner._contests = (
            saved.version,
            saved.decisions,
            saved.runs,
            saved.contests,
        )
        tuner._schedule.last_run, tuner._usual_error = saved.last_run, saved.usual_error
        tuner._max_nodes, tuner._last_best = saved.max_nodes, saved.last_best
        tuner._guard = Guard.from_state(state["guard"])
        if settings.enabled and (contest := state.get("contest")):
            counts = contest["counts_before"]
            tuner._contest = _Contest(
                model_from_tree(contest["rival"]),
                msgspec.convert(contest["comparison"], Comparison),
                dict(contest["details"]),
                None if counts is None else {from_json(label): int(n) for label, n in counts},
                float(contest["allowed"]),
            )
        return tuner


class _Progress(msgspec.Struct):
    version: int
    runs: int
    contests: int
    last_run: int
    usual_error: float
    max_nodes: int | None
    last_best: dict[str, Any] | None
    decisions: list[dict[str, Any]]
