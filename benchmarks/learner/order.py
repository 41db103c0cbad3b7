"""Whether the lead depends on the order of the rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from river import datasets
from sklearn.datasets import load_digits

from benchmarks.learner.rivals import RIVER, percent, recorded, row_by_row
from benchmarks.streams import Stream, from_frame, from_river, shared, show, speech, with_mean
from stream_ecos import SECoSClassifier


def late_labels(data: Path) -> None:
    def score(model: Any, stream: Stream) -> float:
        return percent(row_by_row(model, stream, 100)[0], stream)

    def peers(stream: Stream) -> dict[str, float]:
        return {name: score(make(), stream) for name, make in RIVER.items()}

    lines = (
        [
            s.name,
            *(score(SECoSClassifier(label_delay=delay), s) for delay in (100, 0)),
            *recorded("late_labels", s, peers).values(),
        ]
        for s in shared(data)
    )
    show("Labels 100 rows late", ["Stream", "SECoS", "SECoS, not told", *RIVER], with_mean(lines))


def _held_out(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    model = SECoSClassifier()
    model.learn_many(X[train], y[train])
    return float(100 * np.mean(model.predict_many(X[test]) == y[test]))


def sorted_rows(_: Path) -> None:
    segments = from_river("ImageSegments", datasets.ImageSegments())

    def lines() -> Iterator[list[Any]]:
        for name, (X, y) in {
            "digits": load_digits(return_X_y=True),
            segments.name: (segments.X.to_numpy(), segments.y),
        }.items():
            scores = []
            for seed in range(5):
                train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 3 // 4])
                scores.append(
                    [
                        _held_out(X, y, order, test)
                        for order in (train, train[np.argsort(y[train], kind="stable")])
                    ]
                )
            yield [name, *np.mean(scores, axis=0).tolist()]

    show("Held-out quarter, mean of five splits", ["Set", "Shuffled", "Sorted by class"], lines())


def first_speakers(data: Path) -> None:
    frame = speech(data)
    first = frame["speaker"].isin(frame["speaker"].unique()[:2]).to_numpy()
    held = first & frame["utterance"].isin(frame["utterance"].unique()[::10]).to_numpy()
    stream = from_frame("phonemes", frame)
    scores = [
        _held_out(stream.X.to_numpy(), stream.y, train & ~held, held)
        for train in (first, np.ones_like(first))
    ]
    show(
        "A tenth of the first two speakers' utterances, held out",
        ["After those two", "After all six"],
        [scores],
    )
