"""Self-optimisation on streams, and the gate's error rates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.learner.rivals import percent
from benchmarks.streams import Stream, generated, shared, show, with_mean
from stream_ecos import SECoSClassifier, SelfOptimisingClassifier
from tests.tuning.offers import share_promoted

BAD = {
    "active_nodes": 1,
    "sensitivity_threshold": 0.0,
    "error_threshold": 0.95,
    "learning_rate_one": 0.95,
    "learning_rate_two": 1.0,
    "aggregation_distance": 0.5,
    "aggregation_difference": 1.0,
    "relevance_rate": 0.0,
    "linear_rate": 0.0,
}
SEEDS = range(3)


def _streams(data: Path) -> list[Stream]:
    return [stream for stream in shared(data) if len(stream.y) > 10_000] + generated(40_000)


def _play(model: Any, stream: Stream) -> tuple[float, int]:
    return percent(model.test_then_train(stream.X.to_numpy(), stream.y), stream), model.n_nodes


def on_and_off(data: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        for stream in _streams(data):
            off, nodes = _play(SECoSClassifier(), stream)
            on, fewer = np.array([_play(SelfOptimisingClassifier(seed=seed), stream) for seed in SEEDS]).T
            change = f"{on.mean() - off:+.2f}", f"{on.min() - off:+.2f}"
            yield [
                stream.name,
                off,
                float(on.mean()),
                *change,
                nodes,
                round(fewer.mean()),
                float(100 * fewer.mean() / nodes),
            ]

    header = ["Stream", "Off", "On", "Change", "Worst seed", "Nodes, off", "Nodes, on", "% of nodes"]
    show("GA off and on, mean of three seeds", header, with_mean(lines()))


def rescue(data: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        for stream in _streams(data):
            models = (
                SECoSClassifier(),
                SECoSClassifier(**BAD),
                SelfOptimisingClassifier(SECoSClassifier(**BAD)),
            )
            good, bad, rescued = (_play(model, stream)[0] for model in models)
            yield [stream.name, good, bad, rescued, 100 * (rescued - bad) / (good - bad)]

    show(
        "From bad parameters, whole stream",
        ["Stream", "Defaults", "Bad", "Bad, GA on", "% won back"],
        with_mean(lines()),
    )


def gate(_: Path) -> None:
    offers = ((-2, 1.0), (-2, 0.5), (0, 1.0), (0, 0.5), (2, 1.0))
    lines = (
        [
            disagreement,
            run,
            *(100 * share_promoted(points, size, disagreement / 100, run, 1000) for points, size in offers),
        ]
        for disagreement, run in ((5, 1), (10, 1), (30, 1), (5, 5), (10, 5), (10, 20))
    )
    header = [
        "Rows where just one is right, %",
        "Run length",
        *(f"{p:+} points, {s:g} of the size" for p, s in offers),
    ]
    show("Percent of 1,000 simulated challengers promoted", header, lines)
