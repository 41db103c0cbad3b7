"""The detector's speed beside the half-space trees', and what watching for drift costs a daemon's pipeline."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import anomaly

from benchmarks.anomalies import streams
from benchmarks.tables import show
from stream_ecos import SECoSAnomalyDetector
from stream_ecos.learners.drift.watch import DriftWatch
from tests.service.samples import Bench


def _seconds(work: Callable[[], Any]) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began


def _one_by_one(model: Any, rows: list[dict]) -> None:
    for x in rows:
        model.score_one(x)
        model.learn_one(x)


def speed(data: Path, rows: int) -> None:
    """The trees get their rows scaled beforehand, and are not charged for it."""
    SECoSAnomalyDetector().test_then_train(np.eye(200))

    def line(name: str) -> list:
        frame = (
            pd.read_parquet(data / "anomalies" / f"{name}.parquet").drop(columns="label")[:rows].astype(float)
        )
        scaled = ((frame - frame.min()) / (frame.max() - frame.min())).to_dict("records")
        trees = _seconds(partial(_one_by_one, anomaly.HalfSpaceTrees(seed=1), scaled))
        dicts = _seconds(partial(_one_by_one, SECoSAnomalyDetector(), frame.to_dict("records")))
        batch = _seconds(partial(SECoSAnomalyDetector().test_then_train, frame.to_numpy()))
        return [
            name,
            frame.shape[1],
            *(1e6 * s / len(frame) for s in (trees, dicts, batch)),
            trees / dicts,
            trees / batch,
        ]

    header = "Set", "Fields", "Trees, µs", "Dicts, µs", "Batch, µs", "Times, dicts", "Times, batch"
    show("The detector's speed", header, map(line, ("mammography", "shuttle", "pendigits", "satellite")))


def watching(rows: int, poll: int) -> None:
    """The share is of the pipeline alone, from bytes to answers. A daemon also spends time on Kafka."""
    spent = [0.0]

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.thread_time()
            result = method(*arguments)
            spent[0] += time.thread_time() - began
            return result

        return call

    DriftWatch.note, DriftWatch.alarms = timed(DriftWatch.note), timed(DriftWatch.alarms)

    def line(name: str) -> list:
        rng = np.random.default_rng(0)
        features = streams.STEADY[name](rng, rows).fillna(40.0).to_dict("records")
        sent = [
            {"features": x, "label": y}
            for x, y in zip(features, (rng.random(rows) < 0.3).tolist(), strict=True)
        ]
        with tempfile.TemporaryDirectory() as folder:
            bench, whole, spent[0] = Bench(Path(folder)).feed(sent[:12_000]), 0.0, 0.0
            for start in range(12_000, rows, poll):
                whole += _seconds(partial(bench.fetch(sent[start : start + poll]).feed, []))
        return [
            name,
            *(f"{1e6 * s / (rows - 12_000):.2f}" for s in (whole, spent[0])),
            100 * spent[0] / whole,
        ]

    header = "Stream", "Pipeline, µs a row", "Watching, µs a row", "Share, %"
    show("The cost of watching", header, map(line, ("8 numbers", "50 numbers", "events")))
