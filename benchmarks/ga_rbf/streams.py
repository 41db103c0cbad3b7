"""Test-then-train on the streams: GA-RBF with and without refits, and SECoS started from its centroids."""

import argparse
import time

import numpy as np

from benchmarks.ga_rbf.common import STREAMS, heading, line, parser, read
from stream_ecos import GARBFClassifier, GARBFStreamClassifier, SECoSClassifier

HEAD = 500
"""Rows that the centroids are evolved on, and that are scored after them."""


def percent(predictions: np.ndarray, labels: np.ndarray) -> float:
    return 100 * float(np.mean(predictions == labels))


def refits(X: np.ndarray, y: np.ndarray) -> list[object]:
    model = GARBFStreamClassifier()
    start = time.perf_counter()
    evolved = percent(model.test_then_train(X, y), y)
    middle = time.perf_counter()
    plain = percent(GARBFStreamClassifier(refit_every=None).test_then_train(X, y), y)
    rates = [f"{len(y) / seconds:,.0f}" for seconds in (middle - start, time.perf_counter() - middle)]
    return [evolved, model.n_nodes, rates[0], plain, rates[1]]


def bridge(X: np.ndarray, y: np.ndarray) -> list[float]:
    """Accuracy on the rows after the head and on all the rest, for three ways to start."""
    centroids = GARBFClassifier(random_state=0).fit(X[:HEAD], y[:HEAD])
    cold, seeded, trained = SECoSClassifier(), centroids.to_secos(), SECoSClassifier()
    trained.learn_many(X[:HEAD], y[:HEAD])
    X, y = X[HEAD:], y[HEAD:]
    runs = [model.test_then_train(X, y) for model in (cold, seeded, trained)]
    return [percent(run[:count], y[:count]) for count in (100, HEAD, len(y)) for run in runs]


def main(options: argparse.Namespace) -> None:
    streams = {name: read(options.data / path) for name, path in STREAMS.items()}
    if options.bridge:
        spans = ("Next 100", f"Next {HEAD}", "All")
        heading("Stream", *(f"{span}: {start}" for span in spans for start in ("cold", "centroids", "rows")))
        results = [bridge(*stream) for stream in streams.values()]
        for name, cells in zip(
            [*streams, "Mean"], [*results, np.mean(results, axis=0).tolist()], strict=True
        ):
            line([name, *cells])
        return
    refits(*(part[:1100] for part in streams["keystroke"]))
    heading("Stream", "GA-RBF", "Centroids", "Rows a second", "`refit_every=None`", "Rows a second")
    for name, stream in streams.items():
        line([name, *refits(*stream)])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--bridge", action="store_true", help="start SECoS from GA-RBF's centroids")
    main(arguments.parse_args())
