"""ROC AUC beside river's half-space trees and scikit-learn's isolation forest. Each row is scored, then learned."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from river import anomaly, datasets, preprocessing
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks.tables import show
from stream_ecos import SECoSAnomalyDetector

SEVEN = "cardio", "mammography", "pendigits", "satellite", "shuttle", "thyroid", "vowels"
HEADER = "Set", "Rows", "SECoS", "Isolation forest", "Half-space trees"


def half_space_trees() -> object:
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1)


def _trees(rows: np.ndarray) -> np.ndarray:
    model, scores = half_space_trees(), []
    for row in rows.tolist():
        x = dict(enumerate(row))
        scores.append(model.score_one(x))
        model.learn_one(x)
    return np.nan_to_num(scores)


def _forest(rows: np.ndarray, first: int, refit: bool) -> np.ndarray:
    """Fitted on the first rows, and again on all so far whenever they have grown by half."""
    scores, start = np.zeros(len(rows)), first
    while start < len(rows):
        stop = start * 3 // 2 if refit else len(rows)
        scores[start:stop] = (
            -IsolationForest(random_state=1).fit(rows[:start]).score_samples(rows[start:stop])
        )
        start = stop
    return scores


def _areas(rows: np.ndarray, labels: np.ndarray, first: int, refit: bool = True) -> list[float]:
    runs = SECoSAnomalyDetector().test_then_train(rows), _forest(rows, first, refit), _trees(rows)
    return [100 * roc_auc_score(labels[first:], scores[first:]) for scores in runs]


def _table(title: str, sets: Iterator[tuple[str, np.ndarray, np.ndarray]]) -> None:
    lines = [
        [name, len(rows), *_areas(rows, labels, min(500, len(rows) // 3))] for name, rows, labels in sets
    ]
    show(title, HEADER, [*lines, ["Mean", "", *np.mean([line[2:] for line in lines], axis=0).tolist()]])


def _split(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return frame.drop(columns="label").select_dtypes("number").to_numpy(float), frame["label"].to_numpy()


def _rare(rows: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Up to 5,000 normal rows, and a twentieth as many of the others, shuffled."""
    rng = np.random.default_rng(0)
    kept = rng.permutation(np.flatnonzero(normal))[:5000]
    order = rng.permutation([*kept, *rng.permutation(np.flatnonzero(~normal))[: len(kept) // 20]])
    return rows[order], ~normal[order]


def _halved(name: str, rows: np.ndarray, labels: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
    """A classification table in which the first half of the classes are normal."""
    classes = np.unique(labels)
    return name, *_rare(rows, np.isin(labels, classes[: len(classes) // 2]))


def _held_out(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """These took no part in any choice."""
    for name in ("keystroke", "outdoor", "weather", "elec2"):
        yield _halved(name, *_split(pd.read_csv(data / "streams" / f"{name}.csv.gz")))
    speech = pd.read_csv(data / "speech" / "phonemes.csv.gz").drop(columns=["speaker", "utterance"])
    yield _halved("phonemes", *_split(speech))
    for name in ("churn", "loans"):
        yield _halved(name, *_split(pd.read_parquet(data / "events" / f"{name}.parquet").dropna()))


def _made_from_classes(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    tables = {"digits": load_digits(return_X_y=True)}
    rows, benign = load_breast_cancer(return_X_y=True)
    tables["breast cancer"] = rows, 1 - benign
    for name, dataset in (("segments", datasets.ImageSegments()), ("phishing", datasets.Phishing())):
        tables[name] = pd.DataFrame(x for x, _ in dataset).to_numpy(float), np.array([y for _, y in dataset])
    for name in ("letter", "insects"):
        tables[name] = _split(pd.read_csv(data / "streams" / f"{name}.csv.gz"))
    yield from (_halved(name, *table) for name, table in tables.items())
    rows, labels = _split(pd.read_parquet(data / "events" / "intrusions.parquet"))
    yield "intrusions", *_rare(rows, labels == "normal")


def accuracy(data: Path) -> None:
    folder = data / "anomalies"
    _table("Shuffled sets", ((name, *_split(pd.read_parquet(folder / f"{name}.parquet"))) for name in SEVEN))
    pump = pd.read_parquet(folder / "pump.parquet")
    runs = [_areas(*_split(run.drop(columns="run")), 400, refit=False) for _, run in pump.groupby("run")]
    show("The pump", HEADER, [[f"Mean of {len(runs)} runs", len(pump), *np.mean(runs, axis=0).tolist()]])
    _table("Sets made from classes", _made_from_classes(data))
    _table("Sets that were not tuned on", _held_out(data))
