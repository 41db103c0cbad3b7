"""Whether probabilities and intervals mean what they say, and whether wrong labels do lasting harm."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from river.datasets import synth
from sklearn.metrics import roc_auc_score

from benchmarks.events.protocol import TEN, Table, secos, shared
from benchmarks.streams import from_river
from benchmarks.tables import show

TWO_CLASSES = TEN[:6]


def calibration(data: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        for table in shared(data, TWO_CLASSES):
            chances, truth = secos(table)[table.scored, 1], table.y[table.scored]
            misses = np.bincount(np.minimum(chances * 10, 9).astype(int), chances - truth)
            yield [table.name, float(100 * np.abs(misses).sum() / len(truth))]

    show("Expected calibration error over ten bins, in points", ["Table", "Error"], lines())


def wrong_labels(data: Path) -> None:
    """A fifth of the rows, at most 3,000, are held out. The wrong labels end 2,000 rows before those."""

    def lines() -> Iterator[list[Any]]:
        for table in shared(data, TWO_CLASSES):
            rows = np.random.default_rng(0).permutation(len(table.y))[:15_000]
            train, test = np.split(rows, [len(rows) * 4 // 5])
            good, scores = table.y[train], []
            for wrong in (
                good[-2500:-2000],
                np.random.default_rng(0).integers(2, size=500),
                1 - good[-2500:-2000],
            ):
                model = table.model()
                model.learn_many(table.X.iloc[train], np.concatenate([good[:-2500], wrong, good[-2000:]]))
                chances = model.predict_proba_many(table.X.iloc[test])[1]
                scores.append(float(100 * roc_auc_score(table.y[test], chances)))
            yield [table.name, *scores]

    show(
        "ROC AUC after 500 wrong labels and 2,000 good rows",
        ["Table", "None wrong", "Random", "Flipped"],
        lines(),
    )


def intervals(data: Path) -> None:
    tables = list(shared(data, ("hotel", "diamonds")))
    for kind, positions in (("gra", (3500, 7000)), ("lea", (2500, 5000, 7500))):
        stream = from_river(f"FriedmanDrift {kind}", synth.FriedmanDrift(kind, positions, seed=7), 10_000)
        tables.append(Table(stream.name, stream.X, stream.y.astype(float), 0))

    def covered(table: Table, told: bool) -> float:
        model, inside = table.model(label_delay=table.batch * told), np.zeros(len(table.y))
        for rows in table.batches():
            low, high = model.predict_interval_many(table.X[rows], coverage=0.9)
            inside[rows] = (low <= table.y[rows]) & (table.y[rows] <= high)
            model.learn_many(table.X[rows], table.y[rows])
        return float(100 * inside[table.scored].mean())

    lines = ([table.name, covered(table, True), covered(table, False)] for table in tables)
    show("Targets inside the 90% interval, in percent", ["Table", "With `label_delay`", "Without"], lines)
