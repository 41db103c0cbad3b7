"""Test-then-train runs over a table, for our models, for river's and for two baselines."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

import stream_ecos
from stream_ecos.cli.output import note, progress
from stream_ecos.errors import InputError
from stream_ecos.tables import Table
from stream_ecos.tables.values import LOOKS_NUMERIC

CHUNK = 8192
_SLOW_CELLS = 300_000


@dataclass
class Run:
    name: str
    losses: np.ndarray
    """For each labelled row: 1 for a wrong or absent answer and 0 for a right one, or the absolute error."""
    seconds: float | None = None
    sizes: list[tuple[int, int]] = field(default_factory=list)
    """Nodes, after so many rows."""


def is_regressor(model: Any) -> bool:
    return type(model).__name__.endswith("Regressor")


def starting_model(
    path: Path | None, table: Table, regression: bool = False, max_nodes: int | None = None
) -> Any:
    """The saved model or a new one, once it is sure that the table's labels suit it."""
    labels = set(table.labels) - {None}
    if not labels:
        raise InputError("no row has a label")
    if path:
        if max_nodes or regression:
            raise InputError("a saved model brings its own settings; leave out --max-nodes and --regression")
        model = stream_ecos.load(path)
        if not hasattr(model, "test_then_train"):
            raise InputError(f"{path} holds a {type(model).__name__}, which does not learn row by row")
    else:
        kind = stream_ecos.SECoSRegressor if regression else stream_ecos.SECoSClassifier
        model = kind(max_nodes=max_nodes) if max_nodes else kind()
    if is_regressor(model):
        if texts := sorted(label for label in labels if isinstance(label, str)):
            word = min(texts, key=lambda text: bool(LOOKS_NUMERIC.fullmatch(text)))
            raise InputError(f"regression needs numbers as labels, not the text {word!r}")
    elif len(labels) > max(100, len(table) // 2) or (len(labels) > 20 and float in map(type, labels)):
        raise InputError(
            f"{len(labels):,} different labels in {len(table):,} rows do not look like classes; "
            "pass --regression, or name another column with --label"
        )
    return model


def losses(predictions: list[Any], labels: list[Any], regression: bool) -> np.ndarray:
    pairs = ((guess, label) for guess, label in zip(predictions, labels, strict=True) if label is not None)
    return np.array(
        [abs((guess or 0) - label) if regression else guess != label for guess, label in pairs], float
    )


def predict_then_learn(model: Any, table: Table, start: int, stop: int) -> list[Any]:
    return list(model.test_then_train(table.frame(start, stop), table.labels[start:stop]))


def run_ours(model: Any, table: Table, fine: bool) -> Run:
    """`fine` takes the model's size often enough to draw it."""
    chunk = min(max(len(table) // 20, 100), CHUNK) if fine else CHUNK
    predictions: list[Any] = []
    sizes = [(0, model.n_nodes)]
    with progress("stream-ecos", len(table)) as show:
        predict_then_learn(model.clone(), table, 0, 20)  # Loading the kernels is no part of the speed.
        began = time.perf_counter()
        for start in range(0, len(table), chunk):
            predictions += predict_then_learn(model, table, start, start + chunk)
            sizes.append((len(predictions), model.n_nodes))
            show(len(predictions))
        seconds = time.perf_counter() - began
    return Run(type(model).__name__, losses(predictions, table.labels, is_regressor(model)), seconds, sizes)


def run_river(table: Table, regression: bool) -> list[Run]:
    from river import compose, forest, neighbors, preprocessing, tree

    table = _without_ids(table)
    if len(table) * len(table.names) > _SLOW_CELLS:
        note("river's models may take minutes on a file of this size; --rows N uses only its start")

    def scaled(model: Any) -> Any:
        if table.matrix is not None:
            return preprocessing.StandardScaler() | model
        numbers = compose.SelectType(float, bool) | preprocessing.StandardScaler()
        return (numbers + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))) | model

    search = neighbors.LazySearch(window_size=1000)
    if regression:
        models = [
            tree.HoeffdingTreeRegressor(),
            forest.ARFRegressor(seed=1),
            neighbors.KNNRegressor(engine=search),
        ]
        peers = {type(model).__name__: scaled(model) for model in models}
    else:
        words = [column.name for column in table.features.schema if column.type == "string"]
        peers = {
            "HoeffdingTreeClassifier": tree.HoeffdingTreeClassifier(nominal_attributes=words),
            "ARFClassifier": forest.ARFClassifier(nominal_attributes=words, seed=1),
            "KNNClassifier": scaled(neighbors.KNNClassifier(engine=search)),
        }
    return [_run_peer(f"river {name}", peer, table, regression) for name, peer in peers.items()]


def _without_ids(table: Table) -> Table:
    """Text that seldom repeats tells river's models nothing, and their time grows with its square."""
    ids = [
        name
        for name, column in zip(table.names, table.features.columns, strict=True)
        if column.type == "string" and len(column.unique()) > max(100, len(table) // 2)
    ]
    if not ids or ids == table.names:
        return table
    note(f"river's models do not get {', '.join(map(repr, ids))}, whose text seldom repeats")
    return replace(table, features=table.features.drop_columns(ids))


def _run_peer(name: str, peer: Any, table: Table, regression: bool) -> Run:
    predictions = []
    seconds = 0.0
    with progress(name, len(table)) as show:
        for start in range(0, len(table), 512):
            rows = table.rows(start, start + 512)
            began = time.perf_counter()
            for row, label in zip(rows, table.labels[start : start + 512], strict=True):
                predictions.append(peer.predict_one(row))
                if label is not None:
                    peer.learn_one(row, label)
            seconds += time.perf_counter() - began
            show(len(predictions))
    return Run(name, losses(predictions, table.labels, regression), seconds)


def run_baselines(table: Table, regression: bool) -> list[Run]:
    """What can be had without looking at the features."""
    labels = [label for label in table.labels if label is not None]
    usual: list[Any] = [None]
    if regression:
        usual += [total / count for count, total in enumerate(accumulate(labels), 1)]
    else:
        counts: Counter[Any] = Counter()
        for label in labels:
            counts[label] += 1
            usual.append(label if counts[label] > counts[usual[-1]] else usual[-1])
    return [
        Run(
            "the mean so far" if regression else "the commonest label", losses(usual[:-1], labels, regression)
        ),
        Run("the last label", losses([None, *labels[:-1]], labels, regression)),
    ]


def scores(found: np.ndarray, regression: bool) -> dict[str, float]:
    if regression:
        return {"mae": float(found.mean()), "rmse": float(np.sqrt(np.mean(found**2)))}
    return {"accuracy": float(np.mean(found == 0))}
