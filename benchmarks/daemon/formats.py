"""Records as other programs write them: whether they give the same answers, and how fast. It needs the registry."""

import atexit
import functools

import numpy as np
import pyarrow.parquet

from benchmarks.daemon.lab import RECORDS, ROUNDS, encode, fill, kafka, running, spoken
from benchmarks.daemon.speed import baseline_rate, daemon_rate
from benchmarks.tables import show
from tests.service.records import agreement
from tests.service.records.schemas import LocalRegistry, encoders


@functools.cache
def registry():
    started = LocalRegistry().__enter__()
    atexit.register(started.__exit__)
    return started


def flights(data):
    return pyarrow.parquet.read_table(data / "events" / "flights.parquet").slice(0, RECORDS).to_pylist()


def same_answers(data):
    """The flights in each format, against dicts in Python; and each exported model against its /predict."""
    rows = flights(data)
    expected, asked = agreement.answers_in_python(rows), rows[:: max(1, len(rows) // 1000)]

    def lines():
        for name, (settings, write) in encoders(registry(), rows).items():
            topic = fill(kafka().create_topic(), map(write, rows))
            with running(topic, optimiser__enabled=False, **settings) as daemon:
                daemon.wait_for(lambda: daemon.metric("records_total") == len(rows))
                served = agreement.answers_at_predict(daemon, asked)
                exported = agreement.answers_of_export(daemon.stop(), asked)
            published = agreement.answers_on_topic(kafka(), topic)
            yield [name, len(published), _same(published, expected), len(served), _same(served, exported)]

    header = ["Format", "Answers", "Equal to Python's", "Asked of /predict", "Equal to the export's"]
    show("The same answers in every format", header, lines())


def _same(ours, theirs):
    return sum(a == b for a, b in zip(ours, theirs, strict=True))


def format_rates(data):
    """The daemon's rate on a backlog, beside the bare client loop's on the same records."""
    rows = flights(data)
    cases = {
        "Speech, named JSON": ({}, list(map(encode, spoken(data, len(rows), named=True)))),
        "Flights, flat JSON": ({"records__layout": "flat"}, list(map(encode, rows))),
    }
    for name, (settings, write) in encoders(registry(), rows).items():
        cases[f"Flights, {name}"] = settings, list(map(write, rows))
    baseline_rate("bare", list(map(encode, rows)))  # so that the broker's code is compiled

    def lines():
        for name, (settings, values) in cases.items():
            rounds = [(baseline_rate("bare", values), daemon_rate(values, **settings)) for _ in range(ROUNDS)]
            bare, ours = np.median(rounds, axis=0)
            yield [
                name,
                sum(map(len, values)) // len(values),
                round(bare),
                round(ours),
                100 * ours / bare,
            ]

    show("Formats", ["Records", "Bytes", "Bare loop", "stream-ecos", "% of the bare loop"], lines())
