"""Test-then-train over a file: the model to start from, the order of rows and labels, and the scores."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import stream_ecos
from stream_ecos.cli.output import note
from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions, Answers
from stream_ecos.learners.catalogue import default_learner
from stream_ecos.learners.tasks import CLASSIFY, DETECT, REGRESS, usual_positive
from stream_ecos.tables import Table

_MOST_ROWS = 8192


def saved_model(
    path: Path | None, regression: bool = False, max_nodes: int | None = None, anomalies: bool = False
) -> Any:
    if regression and anomalies:
        raise InputError("choose one of --regression and --anomalies")
    if not path:
        return None
    if max_nodes or regression:
        raise InputError("a saved model brings its own settings; leave out --max-nodes and --regression")
    model = stream_ecos.load(path)
    if anomalies and getattr(model, "task", None) is not DETECT:
        raise InputError(
            f"{path} holds a {type(model).__name__}, which is no detector; leave out --anomalies"
        )
    if not hasattr(model, "serve"):
        raise InputError(f"{path} holds a {type(model).__name__}, which does not take rows one by one")
    return model


def starting_model(
    saved: Any,
    table: Table,
    regression: bool = False,
    max_nodes: int | None = None,
    delay: int = 0,
    tuned: bool = False,
    anomalies: bool = False,
) -> Any:
    """The saved model or a new one, once it is sure that the table's labels and kinds suit it."""
    budget = {"max_nodes": max_nodes} if max_nodes else {}
    model: Any = saved or default_learner(DETECT if anomalies else REGRESS if regression else CLASSIFY).make(
        kinds=dict(table.kinds) or None, **budget
    )
    check_kinds(model, table)
    labels = dict.fromkeys(label for label in table.labels if label is not None)
    if not model.task.supervised:
        if delay or tuned:
            raise InputError("a detector learns without labels; leave out --delay and --optimise")
    elif not model.task.has_classes:
        for label in labels:
            try:
                model.task.read_label(label)
            except InputError:
                raise InputError(f"regression needs numbers as labels, not the text {label!r}") from None
    elif len(labels) > max(100, len(table) // 2) or (len(labels) > 20 and float in map(type, labels)):
        raise InputError(
            f"{len(labels):,} different labels in {len(table):,} rows do not look like classes; "
            "pass --regression, or name another column with --label"
        )
    inner = getattr(model, "model", model)
    if delay and "label_delay" in inner.parameters:
        model.mutate({"label_delay": delay} if inner is model else {"model": {"label_delay": delay}})
    if tuned and inner is model:
        model = (
            stream_ecos.SelfOptimisingClassifier
            if model.task.has_classes
            else stream_ecos.SelfOptimisingRegressor
        )(model)
    return model


def classes_of(model: Any) -> list[Any]:
    return getattr(model, "model", model).classes


def check_kinds(model: Any, table: Table) -> None:
    known = {str(name): kind for name, kind in model.reading.kinds.items()}
    for name, kind in table.kinds.items():
        if known.get(name, kind) != kind:
            note(f"{name!r} is read as a {known[name]}, not as a {kind}, since a saved model keeps its kinds")


class Step(NamedTuple):
    """Rows to serve in this order. With a delay each comes twice: to be answered, and later with its label."""

    table: Table
    taught: list[Any]
    """The label that each row is learned with now, or None."""
    scored: np.ndarray
    """The rows that are answered now and have a label in the file."""
    new_rows: int


def steps(parts: Iterable[Table], delay: int, fine: bool = False) -> Iterator[Step]:
    """`fine` steps are short enough to draw the network's growth."""
    waiting: list[Table] = []
    done = 0
    for part in parts:
        start = 0
        while start < len(part):
            size = min(max(done // 20, 100), _MOST_ROWS) if fine else _MOST_ROWS
            table = part.take(range(start, min(start + size, len(part))))
            count, start, done = len(table), start + size, done + len(table)
            answered, taught = np.ones(count, bool), table.labels
            if delay:
                pool = Table.joining([*waiting, table])
                rows = np.arange(len(pool) - count, len(pool))
                order = np.stack([rows, rows - delay], axis=1).ravel()
                table, answered = pool.take(order[order >= 0]), np.tile([True, False], count)[order >= 0]
                taught = [
                    None if first else label for first, label in zip(answered, table.labels, strict=True)
                ]
                waiting = [pool.take(range(max(len(pool) - delay, 0), len(pool)))]
            labelled = np.array([label is not None for label in table.labels])
            yield Step(table, taught, np.flatnonzero(answered & labelled), count)
    for table in waiting:
        yield Step(table, table.labels, np.zeros(0, int), 0)


@dataclass
class Run:
    name: str
    serve: Callable[[Step], Answers]
    """The answers to the step's scored rows."""
    seconds: float | None = 0.0
    """None for a baseline, which has no speed and gives no probabilities."""
    errors: list[np.ndarray] = field(default_factory=list)
    outcomes: list[np.ndarray] = field(default_factory=list)
    verdicts: Counter[bool | None] = field(default_factory=Counter)
    """A detector's, for all rows."""


def own_run(model: Any, first: Table, options: AnswerOptions) -> Run:
    start = first.take(range(min(len(first), 20)))
    logging.disable()
    try:
        model.clone().serve(start.batch(), start.labels)  # Loading the kernels is no part of the speed.
    finally:
        logging.disable(logging.NOTSET)

    def serve(step: Step) -> Answers:
        answers = model.serve(step.table.batch(), step.taught, options=options)
        run.verdicts.update(() if model.task.supervised else answers.predictions)
        return answers if len(step.scored) == len(step.taught) else answers.take(step.scored)

    run = Run(type(model).__name__, serve)
    return run


def defined(scores: dict[str, float | None]) -> dict[str, float]:
    return {name: score for name, score in scores.items() if score is not None}


class Trial:
    """Several runs over the same steps. The first is that of `model`."""

    def __init__(self, runs: list[Run], model: Any, options: AnswerOptions) -> None:
        self.runs, self.task, self.positive = runs, model.task, options.positive
        self.rows, self.sizes = 0, [(0, model.n_nodes)]
        self._model, self._options = model, options
        self._classes: Counter[Any] = Counter()
        self._unscored: list[tuple[Run, Answers, list[Any]]] = []
        """While there are two classes and neither is named as positive, only the end can tell which is."""

    def take(self, step: Step) -> None:
        labels = [step.table.labels[row] for row in step.scored.tolist()]
        for run in self.runs:
            began = time.perf_counter()
            self._unscored.append((run, run.serve(step), labels))
            if run.seconds is not None:
                run.seconds += time.perf_counter() - began
        self.rows += step.new_rows
        self.sizes.append((self.rows, self._model.n_nodes))
        self._classes.update(labels if self.task.has_classes else ())
        if self.positive is not None or len(self._classes) > 2 or not self.task.has_classes:
            self._score()

    def _score(self) -> None:
        for run, answers, labels in self._unscored:
            options = replace(self._options, positive=self.positive)
            run.outcomes.append(self.task.outcomes(answers, labels, options))
            run.errors.append(self.task.errors(self.task.decided(answers, options).predictions, labels))
        self._unscored.clear()

    def finish(self) -> list[dict[str, float]]:
        """Each run's scores, without those that its rows do not define."""
        if self.positive is None:
            self.positive = usual_positive(self._classes.elements())
        elif self.positive not in self._classes:
            raise InputError(f"no row has the label {self.positive!r}, which --positive names")
        self._score()
        unscored = self.rows - sum(map(len, self.runs[0].errors))
        if unscored == self.rows and self.task.supervised:
            raise InputError("no row has a label")
        if unscored and self.task.supervised:
            note(f"{unscored:,} row(s) have no label, so they are predicted but not learned")
        scores = [defined(self.task.scores(np.concatenate(run.outcomes))) for run in self.runs]
        for run, score in zip(self.runs, scores, strict=True):
            for name in ("log_loss", "auc", "average_precision") if run.seconds is None else ():
                score.pop(name, None)
            if not self.task.supervised and not run.verdicts:
                score.pop("recall", None)
        return scores
