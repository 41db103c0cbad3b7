"""Test-then-train on the streams: GA-RBF with and without refits, and SECoS started from its centroids."""

import time
from pathlib import Path
from typing import Any

from benchmarks.learner.rivals import percent
from benchmarks.streams import Stream, main, shared, show, with_mean
from stream_ecos import GARBFClassifier, GARBFStreamClassifier, SECoSClassifier

HEAD = 500
"""Rows that the bridge's centroids are evolved on."""


def scored(model: Any, stream: Stream) -> tuple[float, str]:
    """Accuracy, and rows a second."""
    start = time.perf_counter()
    predictions = model.test_then_train(stream.X, stream.y)
    rate = len(stream.y) / (time.perf_counter() - start)
    return percent(predictions, stream), f"{rate:,.0f}"


def refits(data: Path) -> None:
    def row(stream: Stream) -> list[object]:
        model = GARBFStreamClassifier()
        evolved, plain = scored(model, stream), scored(GARBFStreamClassifier(refit_every=None), stream)
        return [stream.name, *evolved, model.n_nodes, *plain]

    streams = shared(data)
    row(streams[0].head(1100))  # loads the kernels
    header = ["Stream", "GA-RBF", "Rows a second", "Centroids", "`refit_every=None`", "Rows a second"]
    show("On streams", header, with_mean(map(row, streams)))


def bridge(data: Path) -> None:
    def row(stream: Stream) -> list[object]:
        head, rest = stream.head(HEAD), Stream(stream.name, stream.X[HEAD:], stream.y[HEAD:])
        seeded = GARBFClassifier(random_state=0).fit(head.X, head.y.tolist()).to_secos()
        trained = SECoSClassifier()
        trained.learn_many(head.X, head.y)
        runs = [model.test_then_train(rest.X, rest.y) for model in (SECoSClassifier(), seeded, trained)]
        return [stream.name, *(percent(run[:n], rest.head(n)) for n in (100, 500, None) for run in runs)]

    starts = [f"{span}: {start}" for span in (100, 500, "All") for start in ("cold", "centroids", "rows")]
    show("A SECoS started from the centroids", ["Stream", *starts], with_mean(map(row, shared(data))))


if __name__ == "__main__":
    main(__doc__, [refits, bridge])
