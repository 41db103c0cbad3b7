"""Throughput beside baselines, latency, and what the GA costs the consume loop."""

import itertools
import subprocess
import sys
import time
from contextlib import closing

import msgspec
import numpy as np

from benchmarks.daemon import lab
from benchmarks.daemon.lab import (
    RECORDS,
    ROUNDS,
    answer_times,
    encode,
    fill,
    kafka,
    rate,
    run_to_end,
    running,
    spoken,
)
from benchmarks.tables import show
from stream_ecos import SECoSClassifier

BATCH_ROWS = 1000
ALWAYS_TUNING = {"optimiser__every_rows": 0, "optimiser__trial_rows": 200}
"""A new window opens as soon as the last challenger is judged, and that is soon."""


def baseline_rate(name, values):
    topic = fill(kafka().create_topic(), values)
    kafka().create_topic(name=f"{topic}.predictions")
    command = [sys.executable, "-m", "benchmarks.daemon.baselines", name, kafka().address, topic]
    subprocess.run([*command, str(len(values))], check=True)
    return rate(answer_times(topic))


def daemon_rate(values, **settings):
    topic = fill(kafka().create_topic(), values)
    run_to_end(topic, **settings)
    return rate(answer_times(topic))


def throughput(data):
    """A backlog of JSON records with 78 features, each predicted, learned and answered."""
    values = list(map(encode, spoken(data, RECORDS)))
    baseline_rate("bare", values[: RECORDS // 4])  # so that the broker's code is compiled
    programs = {
        "kafka-python, poll and send only": lambda: baseline_rate("bare", values),
        "stream-ecos": lambda: daemon_rate(values),
        "stream-ecos, GA off": lambda: daemon_rate(values, optimiser__enabled=False),
        "confluent-kafka and ARFClassifier": lambda: baseline_rate("forest", values[:3000]),
    }
    rounds = np.array([[measure() for measure in programs.values()] for _ in range(ROUNDS)])
    rates = np.median(rounds, axis=0)
    lines = (
        [name, round(each), f"{min(all_):,.0f} to {max(all_):,.0f}", 100 * each / rates[0], each / rates[-1]]
        for name, each, all_ in zip(programs, rates, rounds.T, strict=True)
    )
    header = ["Program", "Records a second", "Range", "% of the bare loop", "Times the forest"]
    show("One JSON vector a record", header, lines)


def batches(data):
    """Packed float32 batches, beside `test_then_train` on the same rows."""
    (pairs, packed), model = lab.packed_batches(data, 4 * RECORDS, BATCH_ROWS), SECoSClassifier()
    seconds = [lab.timed(model.test_then_train, *pair) for pair in pairs]
    rates = {
        "test_then_train, no Kafka": BATCH_ROWS * rate(np.cumsum(seconds)),
        "stream-ecos, GA off": BATCH_ROWS
        * daemon_rate(packed, records__format="msgpack", optimiser__enabled=False),
        "stream-ecos": BATCH_ROWS * daemon_rate(packed, records__format="msgpack"),
    }
    learner = next(iter(rates.values()))
    lines = ([name, round(each), 100 * each / learner] for name, each in rates.items())
    show("Batches of 1,000 vectors", ["Program", "Vectors a second", "% of the learner"], lines)


def _waits(values, **settings):
    """Milliseconds from sending each record, at 1,000 a second, to reading its answer; and the GA's seconds."""
    topic, sent, received = kafka().create_topic(), [], []
    with running(topic, **settings) as daemon:
        daemon.wait_until_ready()
        sender = lab.producer(kafka(), **{"linger.ms": 0})
        with closing(lab.reader(f"{topic}.predictions")) as answers:
            sender.list_topics(topic)
            answers.poll(1)
            began = time.perf_counter()
            while len(received) < len(values):
                while len(sent) < min(len(values), 1000 * (time.perf_counter() - began)):
                    sent.append(time.perf_counter())
                    sender.produce(topic, values[len(sent) - 1])
                arrived = answers.consume(1000, 0.001)
                received += [time.perf_counter()] * len(arrived)
        return 1000 * (np.array(received) - sent), daemon.metric("optimisation_duration_seconds_sum")


def latency(data):
    values = list(map(encode, spoken(data, min(RECORDS, 30_000))))
    baseline_rate("bare", values)  # so that the broker's code is compiled

    def lines():
        for name, settings in (
            ("off", {"optimiser__enabled": False}),
            ("default", {}),
            ("always", ALWAYS_TUNING),
        ):
            waits, tuning = _waits(values, **settings)
            yield [name, tuning, *map(float, np.quantile(waits, [0.5, 0.99, 0.999, 1]))]

    header = ["GA", "Seconds it ran", "p50", "p99", "p99.9", "Most"]
    show("Milliseconds from record to prediction", header, lines())


def isolation(data):
    """A backlog's rate during GA runs, against the rate between them and with the GA off."""
    topic = kafka().create_topic()
    values = list(map(encode, spoken(data, 2 * RECORDS)))
    off = daemon_rate(values[:RECORDS], optimiser__enabled=False)
    fill(topic, values)
    samples = []
    with running(topic, **ALWAYS_TUNING) as daemon:
        daemon.wait_until_ready()
        while not samples or samples[-1][1]["rows"] < len(values):
            time.sleep(0.25)
            samples.append((time.time(), msgspec.json.decode(daemon.get("/status")[1])))
        daemon.stop()
    times = answer_times(topic)
    pairs = itertools.pairwise(samples[:-1])
    spans = [(start, end) for (start, a), (end, b) in pairs if a["optimising"] and b["optimising"]]
    seconds = sum(end - start for start, end in spans)
    during = sum(np.ptp(np.searchsorted(times, span)) for span in spans) / seconds
    header = ["GA off", "During GA runs", "Seconds of them", "% kept", "Whole run", "% kept"]
    line = [
        round(off),
        round(during),
        seconds,
        100 * during / off,
        round(rate(times)),
        100 * rate(times) / off,
    ]
    show("Records a second while the GA runs without rest", header, [line])
