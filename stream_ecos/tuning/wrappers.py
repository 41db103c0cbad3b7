"""river estimators that run the daemon's windows, genetic algorithm and gate in line."""

import copy
import threading
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np
import pydantic
from river import base

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers, joined
from stream_ecos.learners.catalogue import default_learner
from stream_ecos.learners.estimator import Estimator
from stream_ecos.learners.labels import as_list, sample_weights
from stream_ecos.learners.tasks import CLASSIFY, REGRESS, Task
from stream_ecos.rows import Reading, count_rows
from stream_ecos.tuning.journal import LabelledRows, as_mapping, detached, sliceable
from stream_ecos.tuning.open_answers import MOST_TICKETS, OpenAnswers
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tickets import Odds, Ticket, as_served
from stream_ecos.tuning.tuner import TICK, Tuner


def _checked(settings: dict[str, Any]) -> TuningSettings:
    try:
        return TuningSettings(**settings)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, problem['loc'])) or 'settings'}: {problem['msg']}") from None


class _SelfOptimising(base.Estimator):
    """The tuner acts only at multiples of `TICK` learned rows, so that batching changes nothing."""

    task: ClassVar[Task]

    def __init__(self, model: Any = None, seed: int = 0, **settings: Any) -> None:
        usual = default_learner(self.task)
        model = usual.make() if model is None else model
        if not isinstance(model, Estimator) or model.task is not self.task:
            raise InputError(
                f"{type(self).__name__} cannot tune a {type(model).__name__}: pass a {usual.class_name}"
            )
        self.__setstate__(
            {
                "seed": seed,
                "settings": settings,
                "_first_parameters": model.parameters,
                "_tuner": Tuner(model.for_tuner(), _checked(settings | {"seed": seed})),  # type: ignore[arg-type]
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.seed: int = state["seed"]
        self.settings: dict[str, Any] = state["settings"]
        self._first_parameters: dict[str, Any] = state["_first_parameters"]
        self._tuner: Tuner = state["_tuner"]
        self._open = OpenAnswers()
        self._unreviewed: list[tuple[Any, Any, float, int, Hashable, Ticket]] = []
        """Rows are learned at once, but the tuner reviews them a tick at a time, which costs far less."""
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._review()
            return {name: vars(self)[name] for name in ("seed", "settings", "_first_parameters", "_tuner")}

    @property
    def model(self) -> Any:
        """The live model, which began as a copy of the one given. A promotion replaces it."""
        return self._tuner.model

    @property
    def reading(self) -> Reading:
        return self._tuner.model.reading

    @property
    def n_nodes(self) -> int:
        return self._tuner.model.n_nodes

    @property
    def version(self) -> int:
        """How many times the live model has been replaced."""
        return self._tuner.version

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """The latest verdicts, with their parameters and scores."""
        return self._tuner.decisions

    def for_tuner(self) -> Any:
        """A copy of the live model, for another tuner to look after."""
        return self.model.for_tuner()

    def _get_params(self) -> dict[str, Any]:
        """river clones from these, and a clone starts from the first parameters, not the tuned ones."""
        return {"model": (type(self.model), self._first_parameters), "seed": self.seed, **self.settings}

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """`new_params["model"]` may be a model, or parameters to change in this one's, as in a nested grid."""
        changes = dict(new_params or {})
        if include_attributes:
            with self._lock:
                twin = copy.deepcopy(self)
            twin.mutate(changes)
            return twin
        model = changes.pop("model", {})
        if isinstance(model, dict | tuple):
            kind, parameters = model if isinstance(model, tuple) else (type(self.model), model)
            model = kind(**(self._first_parameters if kind is type(self.model) else {}) | parameters)
        return type(self)(model, **{"seed": self.seed} | self.settings | changes)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"model", "seed"}

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change settings and, under `"model"`, the live model's parameters. What was learned is kept."""
        changes = dict(new_attrs)
        parameters = changes.pop("model", {})
        if not isinstance(parameters, dict):
            raise InputError(
                "a model cannot be swapped: pass its parameters, as {'model': {'max_nodes': 500}}"
            )
        with self._lock:
            settings = {"seed": self.seed} | self.settings | changes
            checked = _checked(settings)
            self._review()
            if parameters:
                self._tuner.configure(**parameters)
                self._first_parameters = self._first_parameters | parameters
            self._tuner.settings, self.seed, self.settings = checked, settings.pop("seed"), settings

    def _ticket(self, x: Any, options: AnswerOptions = PLAIN) -> Ticket:
        """What the live model and its rival answer now."""
        tuner = self._tuner
        prediction, classes, probabilities, extras = tuner.model.serve_one(x, None, 1.0, options)
        ticket = Ticket(
            tuner.model.n_learned, prediction, 0, None, Odds(classes, probabilities), None, extras
        )
        if (rival := tuner.rival) is not None:
            ticket.rival_prediction, classes, probabilities, _ = rival.serve_one(x, None)
            ticket.contest, ticket.rival_odds = tuner.contest, Odds(classes, probabilities)
        return ticket

    def _answer_one(self, x: Any, options: AnswerOptions = PLAIN) -> Ticket:
        """Keep what was answered, so that a label that comes later judges the answer that was really given."""
        if type(x) is not dict:
            self.model.predict_one(x)  # which refuses what is no row
        with self._lock:
            self._open.keep(x, ticket := self._ticket(x, options))
            return ticket

    def _answer_many(self, X: Any) -> None:
        rows = sliceable(X)[-MOST_TICKETS // 2 :]
        self._review()
        for row, ticket in zip(rows, self._tuner.serve(rows, [None] * len(rows)).tickets(), strict=True):
            self._open.keep(as_mapping(row), ticket)

    def learn_one(self, x: Any, y: Any, group: Any = None, w: float = 1.0) -> None:
        """Learn a row with sample weight `w`. `group` names what it belongs to, for `split="grouped"`."""
        with self._lock:
            model, rival = self._tuner.model, self._tuner.rival
            ticket, before = self._open.redeem(x) or self._ticket(x), model.n_learned
            delay = before - ticket.learned
            model.learn_one(x, y, w, delay=delay or None)
            if rival is not None:
                rival.learn_one(x, y, w, delay=delay or None)
            if model.n_learned > before:
                self._unreviewed.append((detached(x), y, w, delay, group, ticket))
                if (before + 1) % TICK == 0:
                    self._tick()

    def _review(self) -> None:
        if self._unreviewed:
            rows, labels, weights, delays, groups, tickets = zip(*self._unreviewed, strict=True)
            self._unreviewed = []
            self._tuner.review(LabelledRows.of(list(rows), labels, weights, delays, groups), tickets)

    def _tick(self) -> None:
        self._review()
        tuner = self._tuner
        if job := tuner.take_job(0.0):
            tuner.finish_job(job.breed())
            while tuner.advance():
                pass
        if tuner.need(0.0):
            tuner.open_window(0.0)

    def _columns(self, X: Any, y: Any, groups: Any, w: Any) -> tuple[Any, list[Any], list[Any], np.ndarray]:
        """Rows, labels, groups and weights. A bad row is refused here, before any is learned."""
        labels = as_list(y, "labels")
        groups = [None] * len(labels) if groups is None else as_list(groups, "groups")
        if {len(labels), len(groups)} != {count_rows(X)}:
            raise InputError(f"got {count_rows(X)} rows and {len(labels)} labels")
        self.model.check(X, labels, w)
        self.model.check_fits(rows := sliceable(X))
        return rows, labels, groups, sample_weights(w, len(labels))

    def _serve(self, X: Any, y: Any, groups: Any, w: Any, options: AnswerOptions = PLAIN) -> list[Answers]:
        parts: list[Answers] = []
        with self._lock:
            rows, labels, groups, weights = self._columns(X, y, groups, w)
            self._review()
            start = 0
            while start < len(labels):
                before = self.model.n_learned
                part = slice(start, start := start + TICK - before % TICK)
                parts.append(
                    self._tuner.serve(rows[part], labels[part], groups[part], weights[part], options)
                )
                if self.model.n_learned > before and self.model.n_learned % TICK == 0:
                    self._tick()
        return parts

    def test_then_train(self, X: Any, y: Any, groups: Any = None, w: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` over a frame, a 2-D array or a list of dicts."""
        predictions = [one for part in self._serve(X, y, groups, w) for one in part.predictions]
        if self.task.has_classes:
            return np.fromiter(predictions, object)
        return np.array([estimate or 0.0 for estimate in predictions])

    def serve(self, rows: Any, labels: Any, weights: Any = None, options: AnswerOptions = PLAIN) -> Answers:
        """As a `Learner` does. A row that was served earlier without a label is judged by that answer."""
        with self._lock:
            if not self._open and None not in as_list(labels, "labels"):
                return joined(self._serve(rows, labels, None, weights, options))
            rows, labels, _, weights = self._columns(rows, labels, None, weights)
            tickets = []
            for row, label, weight in zip(map(as_mapping, rows), labels, weights.tolist(), strict=True):
                if label is None:
                    tickets.append(self._answer_one(row, options))
                else:
                    tickets.append(self._ticket(row, options))
                    self.learn_one(row, label, None, weight)
            return as_served(tickets, [] if self.task.has_classes else None)

    def answer(self, rows: Any, options: AnswerOptions = PLAIN) -> Answers:
        """The live model's answers, of which nothing is kept."""
        return self._tuner.model.answer(rows, options)

    def learn_many(self, X: Any, y: Any, groups: Any = None, w: Any = None) -> None:
        """Learn a batch, exactly as `learn_one` would in turn."""
        with self._lock:
            if not self._open:
                self._serve(X, y, groups, w)
                return
            rows, labels, groups, weights = self._columns(X, y, groups, w)
            for row, label, group, weight in zip(rows, labels, groups, weights.tolist(), strict=True):
                self.learn_one(as_mapping(row), label, group, weight)

    def predict_many(self, X: Any) -> Any:
        with self._lock:
            predictions = self.model.predict_many(X)
            self._answer_many(X)
            return predictions

    def debug_one(self, x: Any) -> str:
        return str(self.model.debug_one(x))

    def to_state(self) -> dict[str, Any]:
        with self._lock:
            self._review()
            tuner = self._tuner.to_state()
        return {"seed": self.seed, "settings": self.settings, "first": self._first_parameters, "tuner": tuner}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        wrapper = cls(None, state["seed"], **state["settings"])
        wrapper._first_parameters = dict(state["first"])
        wrapper._tuner = Tuner.from_state(state["tuner"], wrapper._tuner.settings)
        return wrapper


class SelfOptimisingClassifier(_SelfOptimising, base.Classifier):
    """A SECoS classifier that re-optimises its own parameters as it learns.

    Now and then a call to `learn_one` takes a second or so, to run the genetic algorithm on the latest window.
    The winner replaces the live model only if it holds up on rows that neither has seen. If rows are predicted
    some time before they are learned, challengers are bred and judged with that delay.

    Parameters
    ----------
    model
        The model to start from, which is copied. By default `SECoSClassifier()`. Its `max_nodes` stays the limit.
    seed
        The same seed and rows give the same results.
    settings
        Fields of `TuningSettings`, such as `window_rows` or `size_weight`. Those in seconds have no effect here.
    """

    task = CLASSIFY

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return self._answer_one(x).prediction

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        odds = self._answer_one(x).odds
        return dict(zip(odds.classes, odds.probabilities, strict=True)) if odds else {}

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            probabilities = self.model.predict_proba_many(X)
            self._answer_many(X)
            return probabilities


class SelfOptimisingRegressor(_SelfOptimising, base.Regressor):
    """The twin of `SelfOptimisingClassifier` for `SECoSRegressor`. Margins are shares of the absolute error."""

    task = REGRESS

    def predict_one(self, x: Any, **kwargs: Any) -> float:
        return self._answer_one(x).prediction or 0.0
