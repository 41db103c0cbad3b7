"""Running river's models, the external peers and SECoS in the same way."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from river import forest, neighbors, preprocessing, tree

from benchmarks.peers import run_external
from benchmarks.streams import Stream

RIVER: dict[str, Callable[[], Any]] = {
    "river_forest": lambda: forest.ARFClassifier(seed=1),
    "river_mondrian": lambda: forest.AMFClassifier(seed=1),
    "river_hoeffding_tree": tree.HoeffdingTreeClassifier,
    "river_knn": lambda: (
        preprocessing.StandardScaler() | neighbors.KNNClassifier(engine=neighbors.LazySearch(1000))
    ),
}


def recorded(part: str, stream: Stream, measure: Callable[[Stream], dict[str, float]]) -> dict[str, float]:
    """The peers' scores. They are slow, so they are read from an earlier run's unless `PEERS=1` is set."""
    if os.environ.get("PEERS") == "1":
        return measure(stream)
    scores = pd.read_csv(Path(__file__).with_name("recorded.csv"))
    scores = scores[(scores["part"] == part) & (scores["stream"] == stream.name)]
    return dict(zip(scores["peer"], scores["score"].tolist(), strict=True))


def row_by_row(model: Any, stream: Stream, delay: int = 0) -> tuple[list[Any], float]:
    """Predictions from `predict_one` and `learn_one` with labels `delay` rows late, and rows a second."""
    pairs, predictions = stream.pairs(), []
    start = time.perf_counter()
    for i, (x, _) in enumerate(pairs):
        predictions.append(model.predict_one(x))
        if i >= delay:
            model.learn_one(*pairs[i - delay])
    return predictions, len(pairs) / (time.perf_counter() - start)


def percent(predictions: Any, stream: Stream) -> float:
    return 100 * sum(p == y for p, y in zip(predictions, stream.y, strict=True)) / len(stream.y)


def external(stream: Stream) -> dict[str, tuple[float, float]]:
    """Percent right and rows a second, for MOA's ensembles and Vowpal Wabbit."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "stream.csv"
        stream.X.assign(label=stream.y).to_csv(path, index=False)
        return {name: (100 * right, rate) for name, (right, rate) in run_external(path, None).items()}
