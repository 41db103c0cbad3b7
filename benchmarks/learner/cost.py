"""Time and memory."""

import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

from benchmarks.learner.rivals import RIVER, external, row_by_row
from benchmarks.streams import Stream, shared, show, with_mean
from stream_ecos import SECoSClassifier

PREFIX = 1000


def _rate(model: SECoSClassifier, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.test_then_train(X, y)
    return len(y) / (time.perf_counter() - start)


def _after_warming_up(data: Path) -> list[Stream]:
    streams = shared(data)
    _rate(SECoSClassifier(), streams[0].X[:10], streams[0].y[:10])
    return streams


def speed(data: Path) -> None:
    streams = _after_warming_up(data)

    def lines() -> Iterator[list[Any]]:
        for s in streams:
            forest, rows = (row_by_row(make(), s)[1] for make in (RIVER["river_forest"], SECoSClassifier))
            batch = _rate(SECoSClassifier(), s.X, s.y)
            yield [s.name, forest / 1000, rows / 1000, batch / 1000, rows / forest, batch / forest]

    header = ["Stream", "ARFClassifier", "SECoS, dicts", "SECoS, batch", "Dicts, times", "Batch, times"]
    show("Thousand rows a second, whole streams; geometric mean", header, with_mean(lines(), gmean))


def every_peer(data: Path) -> None:
    rates: dict[str, list[float]] = {}
    for s in (stream.head(PREFIX) for stream in _after_warming_up(data)):
        measured = {"SECoS, batch": _rate(SECoSClassifier(), s.X, s.y)}
        measured |= {
            name: row_by_row(make(), s)[1]
            for name, make in ({"SECoS, dicts": SECoSClassifier} | RIVER).items()
        }
        for name, rate in (measured | {name: rate for name, (_, rate) in external(s).items()}).items():
            rates.setdefault(name, []).append(rate / 1000)
    lines_by_model = ([name, float(gmean(values))] for name, values in rates.items())
    show(f"Thousand rows a second, first {PREFIX} rows; geometric mean", ["Model", "Rate"], lines_by_model)


def scaling(_: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        rng = np.random.default_rng(0)
        for nodes, features, classes in (
            (1000, 100, 10), (5000, 100, 10), (20_000, 100, 10),
            (1000, 1000, 10), (5000, 100, 1000), (20_000, 1000, 1000),
        ):  # fmt: skip
            X, y = rng.normal(size=(nodes + 1000, features)), rng.integers(classes, size=nodes + 1000)
            model = SECoSClassifier(max_nodes=nodes)
            model.learn_many(X[:-500], y[:-500])
            seconds = 1 / _rate(model, X[-500:], y[-500:])
            yield [
                model.n_nodes,
                features,
                classes,
                seconds * 1e6,
                seconds * 1e12 / (model.n_nodes * features),
            ]

    show(
        "A full network on noise",
        ["Nodes", "Features", "Classes", "µs a row", "ps a node and feature"],
        lines(),
    )


def memory(_: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        rng, model = np.random.default_rng(0), SECoSClassifier()
        centres = rng.normal(size=(39, 78))
        for block in range(1, 1001):
            y = rng.integers(39, size=10_000)
            X = centres[y] + 2 * rng.standard_normal((len(y), 78), np.float32)
            y = np.where(rng.random(len(y)) < 0.2, rng.integers(39, size=len(y)), y)
            right = np.mean(model.test_then_train(X, y) == y)
            if block in (10, 100, 500, 1000):
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
                yield [
                    f"{model.n_learned:,}",
                    model.n_nodes,
                    model.nbytes / 1e6,
                    resident,
                    float(100 * right),
                ]

    show(
        "78 features, 39 classes, a fifth of the labels random",
        ["Rows", "Nodes", "Model, MB", "Process, MB", "Accuracy"],
        lines(),
    )
