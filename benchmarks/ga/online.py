"""Self-optimisation on streams, and the gate's error rates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.learner.rivals import percent
from benchmarks.streams import Stream, generated, shared, show, with_mean
from stream_ecos import SECoSClassifier, SECoSRegressor, SelfOptimisingClassifier, SelfOptimisingRegressor
from stream_ecos.learners.tasks import CLASSIFY
from stream_ecos.tuning.gate import MOST_LOSS
from stream_ecos.tuning.settings import TuningSettings
from tests.tuning.offers import share_promoted, verdict_on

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
    "hidden_rate": 0.0,
}
MARGIN = 0.01
BATCHES = dict.fromkeys(
    ("ratings", "hotel", "intrusions", "churn", "loans", "mammography", "intents", "diamonds"), 100
)
BATCHES |= {"flights": 1000, "cancellations": 200}


def _streams(data: Path) -> list[Stream]:
    return [stream for stream in shared(data) if len(stream.y) > 10_000] + generated(40_000)


def _play(model: Any, stream: Stream) -> tuple[float, int]:
    return percent(model.test_then_train(stream.X.to_numpy(), stream.y), stream), model.n_nodes


def on_and_off(data: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        changes = []
        for stream in _streams(data):
            tuned = SelfOptimisingClassifier()
            (off, nodes), (on, tuned_nodes) = _play(SECoSClassifier(), stream), _play(tuned, stream)
            changes.append(on - off)
            yield [
                stream.name,
                f"{off:.2f}",
                f"{on:.2f}",
                f"{on - off:+.2f}",
                tuned.version,
                nodes,
                tuned_nodes,
            ]
        yield ["**mean**", "", "", f"{np.mean(changes):+.2f}", "", "", ""]

    show(
        "GA off and on", ["Stream", "Off", "On", "Change", "Replacements", "Nodes, off", "Nodes, on"], lines()
    )


def _served_loss(model: Any, rows: list[dict[str, Any]], labels: list[Any], batch: int) -> float:
    """Each batch is answered, and then learned."""
    losses = []
    for start in range(0, len(rows), batch):
        part = slice(start, start + batch)
        answers = model.serve(rows[part], [None] * len(rows[part]))
        losses.append(model.task.losses(answers, labels[part]))
        model.learn_many(rows[part], labels[part])
    return float(np.concatenate(losses)[max(500, 2 * batch) :].mean())


def on_tables(data: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        ratios = []
        for name, batch in BATCHES.items():
            table = pq.read_table(data / "events" / f"{name}.parquet")
            rows, labels = table.drop_columns("label").to_pylist(), table["label"].to_pylist()
            regression = name in ("hotel", "diamonds")
            plain = (SECoSRegressor if regression else SECoSClassifier)(label_delay=batch)
            tuned = (SelfOptimisingRegressor if regression else SelfOptimisingClassifier)(plain)
            off, on = (_served_loss(model, rows, labels, batch) for model in (plain, tuned))
            ratios.append(on / off)
            yield [name, f"{off:.4g}", f"{on:.4g}", f"{on / off:.3f}", tuned.version]
        yield ["**geometric mean**", "", "", f"{np.exp(np.log(ratios).mean()):.3f}", ""]

    show("GA off and on, events", ["Table", "Loss, off", "Loss, on", "Ratio", "Replacements"], lines())


def rescue(data: Path) -> None:
    def lines() -> Iterator[list[Any]]:
        for stream in (stream.head(20_000) for stream in _streams(data)):
            models = (
                SECoSClassifier(),
                SECoSClassifier(**BAD),
                SelfOptimisingClassifier(SECoSClassifier(**BAD)),
            )
            good, bad, rescued = (_play(model, stream)[0] for model in models)
            yield [stream.name, good, bad, rescued, 100 * (rescued - bad) / (good - bad)]

    show(
        "From bad parameters",
        ["Stream", "Defaults", "Bad", "Bad, GA on", "% won back"],
        with_mean(lines()),
    )


def gate(_: Path) -> None:
    offers = ((-2, 1.0, 0), (-2, 0.5, MARGIN), (0, 1.0, 0), (0, 0.5, 0), (0, 0.5, MARGIN), (2, 1.0, 0))
    lines = (
        [
            disagreement,
            run,
            *(
                100 * share_promoted(points, size, disagreement / 100, run, 400, margin)
                for points, size, margin in offers
            ),
        ]
        for disagreement, run in ((5, 1), (10, 1), (30, 1), (5, 5), (10, 5), (10, 20))
    )
    kinds = [
        f"{points:+} points{', half the size' * (size < 1)}{', margin' * bool(m)}"
        for points, size, m in offers
    ]
    show("Simulated challengers promoted", ["Rows where just one is right, %", "Run length", *kinds], lines)


def gate_on_streams(data: Path) -> None:
    """Real models' answers: the default's, and those of whichever handicapped one is nearest to 2 points worse."""
    handicaps: list[dict[str, Any]] = [{"max_nodes": nodes} for nodes in (1024, 256, 64, 16)]
    handicaps += [{"active_nodes": n, "linear_rate": 0.0, "hidden_rate": 0.0} for n in (1, 3, 16)]

    def measures(parameters: dict[str, Any], stream: Stream) -> np.ndarray:
        labels = stream.y.tolist()
        answers = SECoSClassifier(**parameters).serve(stream.X, labels)
        losses = np.minimum(CLASSIFY.losses(answers, labels), MOST_LOSS)
        return np.array([losses, CLASSIFY.errors(answers.predictions, labels)])[:, 2000:]

    def share(live: np.ndarray, rival: np.ndarray, labels: np.ndarray, size: float) -> float:
        losses, errors = np.stack([live, rival], axis=1)
        starts = np.linspace(0, len(labels) - TuningSettings().trial_rows, 100).astype(int)
        verdicts = [verdict_on(losses[:, i:], errors[:, i:], labels[i:], size) for i in starts]
        return float(100 * np.isin(verdicts, ["better", "smaller"]).mean())

    def lines() -> Iterator[list[Any]]:
        for stream in (stream.head(20_000) for stream in _streams(data)):
            good, *others = (measures(parameters, stream) for parameters in ({}, *handicaps))
            poor = min(others, key=lambda other: abs(other[1].mean() - good[1].mean() - 0.02))
            trials = (good, poor, 1.0), (good, poor, 0.5), (poor, good, 1.0)
            shares = (share(live, rival, stream.y[2000:], size) for live, rival, size in trials)
            yield [stream.name, float(100 * (poor[1].mean() - good[1].mean())), *shares]

    header = ["Stream", "Gap, points", "Worse", "Worse, half the size", "Better"]
    show("Real challengers promoted", header, with_mean(lines()))
