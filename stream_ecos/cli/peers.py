"""What `evaluate` compares a model with: river's models, and what can be had without the features."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stream_ecos.cli.output import note
from stream_ecos.cli.scoring import Run, Step
from stream_ecos.learners.answers import Answers
from stream_ecos.learners.tasks import Task
from stream_ecos.rows import Reading
from stream_ecos.rows.cells import PAYLOAD, TIME_ZERO, present
from stream_ecos.tables import Table

_SLOW_VALUES = 100_000
_HOUR, _DAY = 3_600_000, 86_400_000


class _Prepared:
    """Rows as a careful user gives them to river: read as our model reads them, with times in parts."""

    def __init__(self, kinds: dict[str, str], task: Task) -> None:
        self._reading, self._supervised = Reading(kinds), task.supervised
        self._step: Step | None = None
        self._rows: list[tuple[dict[str, Any], dict[int, float]]] = []

    def rows(self, step: Step) -> list[tuple[dict[str, Any], dict[int, float]]]:
        """Each row's numbers and categories, and its terms."""
        if step is not self._step:
            self._step, self._rows = step, []
            learned = np.array([label is not None or not self._supervised for label in step.taught])
            for piece in self._reading.many(step.table.batch(), learned):
                starts, hashes, amounts = (array.tolist() for array in piece.terms)
                columns = list(zip(self._reading.names, self._reading.column_kinds, strict=True))
                for i, cells in enumerate(piece.cells):
                    span = slice(starts[i], starts[i + 1])
                    self._rows.append(
                        (_values(cells, columns), dict(zip(hashes[span], amounts[span], strict=True)))
                    )
        return self._rows


class _Nominal:
    """The names of categories, which river's trees ask for before the rows have shown them."""

    def __contains__(self, name: Any) -> bool:
        return name.endswith((" category", " weekday"))


def _values(cells: np.ndarray, columns: list[tuple[Any, str | None]]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    payloads = (cells.view(np.int64) & PAYLOAD).tolist()
    for (name, kind), cell, payload, given in zip(
        columns, cells.tolist(), payloads, present(cells), strict=False
    ):
        if given and cell == cell:
            row[f"{name} number"] = cell
        elif given and kind == "time":
            time = payload - TIME_ZERO
            row |= {f"{name} day": time / _DAY, f"{name} hour": time % _DAY / _HOUR}
            row[f"{name} weekday"] = str(time // _DAY % 7)
        elif given:
            row[f"{name} category"] = str(payload)
    return row


def river_runs(first: Table, model: Any) -> list[Run]:
    from river import (
        anomaly,
        compose,
        forest,
        linear_model,
        multiclass,
        neighbors,
        optim,
        preprocessing,
        tree,
    )

    if len(first) * len(first.names) > _SLOW_VALUES:
        note("river's models may take minutes on a file of this size; --rows N uses only its start")

    def scaled(model: Any) -> Any:
        categories = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
        numbers = compose.SelectType(float) | preprocessing.StandardScaler()
        return (numbers + categories + compose.SelectType(np.float32)) | model

    search, steps = neighbors.LazySearch(window_size=1000), optim.AdaGrad(0.1)
    nominal: Any = _Nominal()
    peers: dict[str, Any]
    if not model.task.supervised:
        trees = anomaly.HalfSpaceTrees(seed=1)
        peers = {"HalfSpaceTrees": compose.SelectType(float) | preprocessing.MinMaxScaler() | trees}
    elif model.task.has_classes:
        peers = {
            "HoeffdingTreeClassifier": tree.HoeffdingTreeClassifier(nominal_attributes=nominal),
            "ARFClassifier": forest.ARFClassifier(nominal_attributes=nominal, seed=1),
            "KNNClassifier": scaled(neighbors.KNNClassifier(engine=search)),
            "LogisticRegression": scaled(
                multiclass.OneVsRestClassifier(linear_model.LogisticRegression(steps))
            ),
        }
    else:
        peers = {
            "HoeffdingTreeRegressor": scaled(tree.HoeffdingTreeRegressor()),
            "ARFRegressor": scaled(forest.ARFRegressor(seed=1)),
            "KNNRegressor": scaled(neighbors.KNNRegressor(engine=search)),
            "LinearRegression": scaled(
                preprocessing.TargetStandardScaler(linear_model.LinearRegression(steps))
            ),
        }
    prepared = _Prepared(
        {**first.kinds, **model.reading.declared, **dict.fromkeys(_ids(first), "ignore")}, model.task
    )
    return [
        Run(f"river {name}", _Peer(peer, prepared, model.task, takes_terms=name.endswith("Regression")).serve)
        for name, peer in peers.items()
    ]


def _ids(table: Table) -> list[str]:
    """Categories that seldom repeat tell river's models nothing, and their time grows with its square."""
    reading = Reading(table.kinds)
    for _ in reading.many(table.batch(), np.ones(len(table), bool)):
        pass
    categories = [str(name) for name, kind in reading.kinds.items() if kind == "category"]
    ids = [name for name in categories if len(set(table.column(name) or ())) > max(100, len(table) // 2)]
    if ids:
        note(f"river's models do not get {', '.join(map(repr, ids))}, whose text seldom repeats")
    return ids


class _Peer:
    def __init__(self, model: Any, prepared: _Prepared, task: Task, takes_terms: bool) -> None:
        self._model, self._prepared, self._task, self._takes_terms = model, prepared, task, takes_terms
        self._trained = False

    def serve(self, step: Step) -> Answers:
        if not self._task.supervised:
            return self._detect(step)
        model, scored, found = self._model, set(step.scored.tolist()), []
        answer = model.predict_proba_one if self._task.has_classes else model.predict_one
        for i, ((row, terms), label) in enumerate(zip(self._prepared.rows(step), step.taught, strict=True)):
            if self._takes_terms:  # Their own type takes them past the scaler.
                row = row | {str(term): np.float32(amount) for term, amount in terms.items()}
            if i in scored:
                found.append(answer(row) if self._trained else None)
            if label is not None:
                model.learn_one(row, label)
                self._trained = True
        if not self._task.has_classes:
            return _bare(found)
        classes = list({label: None for shares in found for label in shares or ()})
        table = np.array([[(shares or {}).get(label, 0.0) for label in classes] for shares in found])
        predictions = [max(shares, key=shares.get) if shares else None for shares in found]
        return Answers(predictions, table.reshape(len(found), len(classes)), classes)

    def _detect(self, step: Step) -> Answers:
        """river's scores have no threshold, so there are no verdicts."""
        scores = []
        for row, _ in self._prepared.rows(step):
            scores.append(self._model.score_one(row) if self._trained else np.nan)
            self._model.learn_one(row)
            self._trained = True
        answers = _bare([None] * len(step.scored))
        answers.extras = {"score": np.array(scores, float)[step.scored]}
        return answers


def _bare(predictions: list[Any]) -> Answers:
    return Answers(predictions, np.zeros((len(predictions), 0)), [])


def baselines(task: Task) -> list[Run]:
    if not task.supervised:
        return []
    counts: Counter[Any] = Counter()

    def commonest(guess: Any, label: Any) -> Any:
        counts[label] += 1
        return label if counts[label] > counts[guess] else guess

    def mean(guess: Any, label: Any) -> float:
        counts[None] += 1
        return (guess or 0) + (float(label) - (guess or 0)) / counts[None]

    usual = {"the commonest label": commonest} if task.has_classes else {"the mean so far": mean}
    rules = {**usual, "the last label": lambda guess, label: label}
    return [Run(name, partial(_follow, rule, [None]), seconds=None) for name, rule in rules.items()]


def _follow(rule: Callable[[Any, Any], Any], guesses: list[Any], step: Step) -> Answers:
    """`guesses` ends in the present one, which `rule` revises with each label."""
    del guesses[:-1]
    for label in step.taught:
        guesses.append(guesses[-1] if label is None else rule(guesses[-1], label))
    return _bare([guesses[row] for row in step.scored.tolist()])
