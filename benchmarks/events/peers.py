"""The peers, each with the preparation that a careful user gives it."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from river import forest, linear_model, optim

from benchmarks.events.protocol import Table

_ISO_DATE = r"\d{4}-\d\d-\d\d"


def prepared(X: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[list[str]]]:
    """Numbers scaled by the first rows, categories, and each row's words. Times are split into parts."""
    numbers, categories, words = {}, {}, [[] for _ in range(len(X))]
    for name, column in X.items():
        if column.dtype.kind in "fiub":
            numbers[name] = column.astype(float)
        elif column.dropna().str.match(_ISO_DATE).all():
            times = pd.to_datetime(column, utc=True)
            days = (times - times.iloc[0]).dt.total_seconds() / 86400
            numbers |= {f"{name}_days": days, f"{name}_clock": times.dt.hour + times.dt.minute / 60}
            parts = {"hour": times.dt.hour, "weekday": times.dt.day_of_week, "date": times.dt.date}
            categories |= {f"{name}_{part}": values.astype(str) for part, values in parts.items()}
        else:
            if column.nunique() < len(X) / 2:
                categories[name] = column.fillna("missing")
            if column.str.contains(r"[ |]").mean() > 0.5:
                for own, text in zip(words, column.fillna(""), strict=True):
                    own += dict.fromkeys(re.findall(r"\w+", text.lower()))
    scaled = pd.DataFrame(numbers, X.index)
    scaled = (scaled - scaled[:2000].mean()) / scaled[:2000].std().replace(0, 1)
    return scaled, pd.DataFrame(categories, X.index), words


def _sparse_rows(table: Table) -> list[dict[str, float]]:
    numbers, categories, words = prepared(table.X)
    return [
        {name: value for name, value in zip(numbers.columns, values, strict=True) if value == value}
        | {f"{name}={value}": 1.0 for name, value in zip(categories.columns, texts, strict=True)}
        | dict.fromkeys(own, 1.0)
        for values, texts, own in zip(
            numbers.to_numpy().clip(-5, 5).tolist(), categories.to_numpy(), words, strict=True
        )
    ]


def _in_turn(
    table: Table, rows: list[Any], answer: Callable[[Any], Any], learn: Callable[[Any, Any], None]
) -> np.ndarray:
    """Quantities are standardised by the first batch."""
    answers = table.blank()
    centre, spread = (0, 1) if table.n_classes else (table.y[:100].mean(), table.y[:100].std())
    labels = (table.y if table.n_classes else (table.y - centre) / spread).tolist()
    for batch in table.batches():
        answers[batch] = np.reshape([answer(x) for x in rows[batch]], answers[batch].shape)
        for x, y in zip(rows[batch], labels[batch], strict=True):
            learn(x, y)
    return answers * spread + centre


def _river(table: Table, model: Any, rows: list[dict[str, Any]]) -> np.ndarray:
    def probabilities(x: dict[str, Any]) -> list[float]:
        found = model.predict_proba_one(x)
        return [found.get(label, 0.0) for label in range(table.n_classes)]

    return _in_turn(table, rows, probabilities if table.n_classes else model.predict_one, model.learn_one)


def river_linear(table: Table) -> np.ndarray:
    kinds = {0: linear_model.LinearRegression, 2: linear_model.LogisticRegression}
    kind = kinds.get(table.n_classes, linear_model.SoftmaxRegression)
    return _river(table, kind(optim.AdaGrad(0.5 if table.n_classes > 2 else 0.1)), _sparse_rows(table))


def river_forest(table: Table) -> np.ndarray | None:
    """It is not given words, nor categories of over 200 values, which would each be a branch."""
    numbers, categories, _ = prepared(table.X)
    categories = categories.loc[:, categories.nunique() <= 200]
    if numbers.empty and categories.empty:
        return None
    model = forest.ARFClassifier if table.n_classes else partial(forest.ARFRegressor, leaf_prediction="mean")
    rows = numbers.fillna(0).join(categories).to_dict("records")
    return _river(table, model(seed=1, nominal_attributes=list(categories)), rows)


def workspace(n_classes: int) -> Any:
    from vowpalwabbit import Workspace

    logistic = {0: "", 2: "--loss_function logistic --link logistic"}
    many = f"--oaa {n_classes} --probabilities --loss_function logistic -b 20"
    return Workspace(f"--quiet {logistic.get(n_classes, many)}")


def label_text(label: float, n_classes: int) -> str:
    return str(2 * label - 1 if n_classes == 2 else label + bool(n_classes))


def vowpal_wabbit(table: Table) -> np.ndarray:
    model, unsafe = workspace(table.n_classes), re.compile(r"[\s:|]")
    lines = [
        " | " + " ".join(f"{unsafe.sub('_', name)}:{value:.5g}" for name, value in row.items())
        for row in _sparse_rows(table)
    ]

    def answer(line: str) -> Any:
        found = model.predict(line)
        return [1 - found, found] if table.n_classes == 2 else found

    return _in_turn(table, lines, answer, lambda line, y: model.learn(label_text(y, table.n_classes) + line))


def lightgbm(table: Table, **parameters: Any) -> np.ndarray | None:
    """Refitted on all rows so far whenever they have grown by a tenth or by 2,000. It is not given words."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    numbers, categories, _ = prepared(table.X)
    dates = [name for name in categories if name.endswith("_date")]  # those of the future are all new
    categories = categories.drop(columns=dates)
    X, answers = numbers.join(categories.astype("category")), table.blank()
    if X.empty:
        return None
    X.columns = [f"x{i}" for i in range(X.shape[1])]
    refits = [table.scored.start]
    for rows in table.batches():
        if rows.start >= min(1.1 * refits[-1], refits[-1] + 2000):
            refits.append(rows.start)
    for start, stop in zip(refits, [*refits[1:], len(X)], strict=True):
        model = (LGBMClassifier if table.n_classes else LGBMRegressor)(verbose=-1, n_jobs=1, **parameters)
        model.fit(X[:start], table.y[:start])
        if table.n_classes:
            answers[start:stop, model.classes_] = model.predict_proba(X[start:stop])
        else:
            answers[start:stop, 0] = model.predict(X[start:stop])
    return answers


def lightgbm_regularised(table: Table) -> np.ndarray | None:
    return lightgbm(table, n_estimators=150, num_leaves=8, learning_rate=0.05, reg_lambda=1.0)


ON_LINE = vowpal_wabbit, river_linear, river_forest
REFITTED = lightgbm, lightgbm_regularised
