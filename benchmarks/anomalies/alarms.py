"""False alarms on steady streams, and how soon real changes are named."""

from collections.abc import Iterator

import numpy as np

from benchmarks.anomalies import streams
from benchmarks.tables import show
from stream_ecos import SECoSAnomalyDetector
from stream_ecos.learners.drift.watch import Drift, DriftWatch
from stream_ecos.learners.tasks import CLASSIFY

SEEDS = 3
POLL = 100
"""Rows that the drift watch is shown at a time."""


def false_alarms(rows: int) -> None:
    def line(name: str) -> list[str]:
        frames = (streams.STEADY[name](np.random.default_rng(100 + seed), rows) for seed in range(SEEDS))
        alarms = np.array([SECoSAnomalyDetector().test_then_train(frame) >= 0.999 for frame in frames])
        spans = alarms[:, 100:], alarms[:, 100:1000], alarms[:, 1000:10_000], alarms[:, 10_000:]
        return [name, *(f"{1000 * span.mean():.2f}" for span in spans)]

    header = "Stream", "All rows", "To row 1,000", "To row 10,000", "Later"
    show("Alarms in 1,000 steady rows", header, map(line, streams.STEADY))
    show(
        "Jumps of 10 standard deviations",
        ("Model", "Rows a device", "Flagged with the field, of 100"),
        _jumps(),
    )


def _jumps() -> Iterator[list]:
    for each in (120, 300):
        frame = streams.devices(np.random.default_rng(each), 100 * each)
        pooled, found = SECoSAnomalyDetector(), {"One for all devices": 0, "One for each device": 0}
        last = frame.groupby("device").tail(1)
        pooled.learn_many(frame := frame.drop(last.index))
        for x in last.to_dict("records"):
            own = SECoSAnomalyDetector()
            own.learn_many(frame[frame["device"] == x["device"]])
            for name, model in zip(found, (pooled, own), strict=True):
                report = model.explain_one(x | {"heat": x["heat"] + 10})
                found[name] += bool(report["prediction"]) and report["causes"][0]["feature"] == "heat"
        yield from ([name, each, count] for name, count in found.items())


def _watched(watch: DriftWatch, rows: list[dict]) -> Iterator[tuple[int, Drift]]:
    for start in range(0, len(rows), POLL):
        part = rows[start : start + POLL]
        watch.note(part, [None] * len(part))
        yield from ((start + len(part), alarm) for alarm in watch.alarms())


def drift(rows: int, trials: int) -> None:
    def line(change: str) -> list:
        delays, others = [], 0
        for seed in range(trials):
            at, field = 2500 + 211 * seed, streams.CHANGES[change][0]
            found = list(
                _watched(
                    DriftWatch(CLASSIFY), streams.changed(np.random.default_rng(seed), at + 1000, at, change)
                )
            )
            own = [row - at for row, alarm in found if alarm.field == field and row > at]
            delays, others = delays + own[:1], others + len(found) - len(own[:1])
        return [change, len(delays), int(np.median(delays)), max(delays), others]

    header = "Change", f"Named, of {trials}", "Median rows", "Most rows", "Other alarms"
    show("Changes that are named", header, map(line, streams.CHANGES))

    def steady(name: str) -> list:
        frame, watch = streams.STEADY[name](np.random.default_rng(200), rows), DriftWatch(CLASSIFY)
        parts = (frame[start : start + 50_000].to_dict("records") for start in range(0, rows, 50_000))
        return [name, rows, sum(len(list(_watched(watch, part))) for part in parts)]

    show(
        "Drift alarms on steady streams", ("Stream", "Rows", "Alarms"), map(steady, ("events", "100 devices"))
    )
