"""Memory over ever-new ids and words, and speed beside Vowpal Wabbit and river."""

import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import feature_extraction, linear_model
from scipy.stats import gmean

from benchmarks.events.peers import label_text, workspace
from benchmarks.events.protocol import Table, shared
from benchmarks.tables import show
from stream_ecos import SECoSClassifier

ROWS = 20_000


def memory(_: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        rng, model, size = np.random.default_rng(0), SECoSClassifier(label_delay=1000), 50_000
        for block in range(1, 201):
            serial, y = pd.Series(np.arange(size) + block * size), rng.integers(2, size=size)
            mood = pd.Series(np.where((y == 1) ^ (rng.random(size) < 0.1), "good", "bad"))
            frame = pd.DataFrame(
                {
                    "user": "u" + (serial // 3).astype(str),
                    "note": mood + " w" + serial.astype(str) + " and x" + serial.astype(str),
                    "amount": rng.lognormal(size=size),
                }
            )
            right = np.mean(model.test_then_train(frame, y) == y)
            if block in (2, 20, 100, 200):
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
                yield [model.n_learned, model.nbytes / 1e6, resident, float(100 * right)]

    show("Ever-new ids and words", ["Rows", "Model, MB", "Process, MB", "Accuracy"], lines())


def _rate(run: Callable[[Table], None], table: Table) -> float:
    """Thousands of rows a second, at the best of two tries."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        run(table)
        seconds.append(time.perf_counter() - start)
    return len(table.y) / min(seconds) / 1000


def speed(data: Path) -> None:
    pairs: list[tuple[dict[str, Any], int]] = []

    def vowpal_wabbit(table: Table) -> None:
        model = workspace(table.n_classes)
        for x, y in pairs:
            line = " | " + " ".join(
                f"{name}={value.replace(':', '').replace('|', '')}"
                if type(value) is str
                else f"{name}:{value}"
                for name, value in x.items()
            )
            model.predict(line)
            model.learn(label_text(y, table.n_classes) + line)

    def in_turn(model: Any) -> None:
        for x, y in pairs:
            model.predict_one(x)
            model.learn_one(x, y)

    def lines() -> Iterator[list[Any]]:
        ratios = []
        for whole in shared(data, ("flights", "ratings", "loans", "intrusions")):
            table = Table(whole.name, whole.X[:ROWS], whole.y[:ROWS], whole.n_classes)
            pairs[:] = zip(table.X.to_dict("records"), table.y.tolist(), strict=True)
            runs = vowpal_wabbit, lambda t: in_turn(t.model()), lambda t: t.model().test_then_train(t.X, t.y)
            theirs, dicts, frame = (_rate(run, table) for run in runs)
            ratios.append([dicts / theirs, frame / theirs])
            yield [table.name, theirs, dicts, frame, *ratios[-1]]
        yield ["**mean**", "", "", "", *gmean(ratios).tolist()]

    header = ["Table", "Vowpal Wabbit", "SECoS, dicts", "SECoS, frame", "Dicts, times", "Frame, times"]
    show("Raw events, in thousands of rows a second", header, lines())

    (intents,) = shared(data, ("intents",))
    pairs[:] = zip(intents.X["text"], (intents.y % 2 == 0).tolist(), strict=True)
    theirs, ours = (
        _rate(lambda _, kind=kind: in_turn(feature_extraction.TFIDF() | kind()), intents)
        for kind in (linear_model.LogisticRegression, SECoSClassifier)
    )
    header = ["Logistic regression", "SECoS", "Times"]
    show(
        "After river's TFIDF, in thousands of rows a second", header, [[theirs, ours, f"{ours / theirs:.2f}"]]
    )
