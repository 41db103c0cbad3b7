"""Self-optimisation on streams, and the gate's error rates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.learner.rivals import percent
from benchmarks.streams import Stream, generated, shared, show, with_mean
from stream_ecos import SECoSClassifier, SelfOptimisingClassifier
from stream_ecos.tuning.settings import TuningSettings
from tests.tuning.offers import is_promoted, share_promoted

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


def gate_on_streams(data: Path) -> None:
    """Real models' errors: the default's, and those of whichever handicapped one is nearest to 2 points worse."""
    handicaps = [{"max_nodes": round(4096 * 0.8**step)} for step in range(1, 24)]
    handicaps += [{"active_nodes": n, "linear_rate": 0.0} for n in (1, 2, 3, 4, 6, 8, 16)]
    handicaps += [{"linear_rate": rate} for rate in (0.003, 0.01, 0.03, 1.5, 3, 6)]
    handicaps += [{"relevance_rate": rate} for rate in (0, 0.0003, 0.001, 0.003)]

    def lines() -> Iterator[list[Any]]:
        for stream in _streams(data):
            good, *others = (
                (SECoSClassifier(**handicap).test_then_train(stream.X, stream.y) != stream.y)[2000:]
                for handicap in ({}, *handicaps)
            )
            poor = min(others, key=lambda errors: abs(errors.mean() - good.mean() - 0.02))
            starts = np.linspace(0, len(good) - TuningSettings().trial_rows, 100).astype(int)
            shares = (
                float(100 * np.mean([is_promoted(live[i:], rival[i:], size) for i in starts]))
                for live, rival, size in ((good, poor, 1.0), (good, poor, 0.5), (poor, good, 1.0))
            )
            yield [stream.name, float(100 * (poor.mean() - good.mean())), *shares]

    header = ["Stream", "Gap, points", "Worse", "Worse, half the size", "Better"]
    show("Percent promoted, over trials that start at 100 places", header, with_mean(lines()))
