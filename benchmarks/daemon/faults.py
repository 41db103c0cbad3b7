"""Kills, outages and damage at random moments, and an audit of what was learned and answered."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.daemon.lab import frames, kafka, run_to_end, scratch, spoken
from benchmarks.tables import show
from tests.rig import Daemon
from tests.service.audit import (
    QUICK,
    Feeder,
    answers,
    children,
    fingerprints,
    is_running,
    learned,
    truncate_newest,
)
from tests.service.samples import with_late_labels

FAULTS = int(os.environ.get("FAULTS", 10))
GA_OFF = QUICK | {"optimiser__enabled": False}
GA_ON = QUICK | {f"optimiser__{name}": 900 for name in ("window_rows", "every_rows", "trial_rows")}
GA_ON |= {"optimiser__population": 10, "optimiser__generations": 4}
GA_ON |= {"model__parameters": {"max_nodes": 256, "active_nodes": 1, "relevance_rate": 0, "linear_rate": 0}}
"""Short runs, one after another and from a poor start, so that faults meet every stage of a promotion."""
HEADER = [
    "GA",
    "Times",
    "Promotions",
    "Labels sent",
    "Learned",
    "Rows sent",
    "Answered",
    "Equal to an unbroken run",
]


@contextmanager
def feeding(data, topic, rate, keys=0):
    """Speech arrives for as long as the block lasts. Half of the labels come 50 rows late."""
    done = threading.Event()

    def records():
        stream = spoken(data, 10**9)
        while not done.is_set():
            yield from itertools.islice(stream, 200)
            yield from with_late_labels(list(itertools.islice(stream, 200)), 50)

    def key_of(record):
        return b"%d" % (int(record["id"]) % keys)

    with Feeder(kafka(), topic, records(), key_of if keys else None, rate):
        try:
            yield
        finally:
            done.set()


def audit(topic, folder, settings, faults):
    """Finish the topic, and return a line under `HEADER`."""
    state = run_to_end(topic, folder=folder, **settings).state
    sent = [(record, json.loads(record.value)) for record in kafka().records(topic)]
    rows = {(record.partition, record.offset) for record, value in sent if "features" in value}
    answered, equal, tuning = answers(kafka(), topic), "", settings.get("optimiser__enabled", True)
    if not tuning:
        apart = {"kafka__group": f"{topic}-once", "kafka__predictions_topic": f"{topic}-once.predictions"}
        once = run_to_end(topic, **settings, **apart).state
        same = fingerprints(state) == fingerprints(once) and answered == answers(kafka(), f"{topic}-once")
        equal = "yes" if same else "NO"
    promotions = sum(log.read_text().count("Optimiser: promoted") for log in folder.glob("*.log"))
    counts = (
        sum("label" in value for _, value in sent),
        learned(state),
        len(rows),
        len(rows & answered.keys()),
    )
    return ["on" if tuning else "off", faults, promotions, *counts, equal]


class Ordeal:
    """A daemon on one partition of its own, and the things that can happen to it."""

    def __init__(self, settings):
        self.topic, self.folder, self.settings = kafka().create_topic(), scratch(), settings
        self._start()

    def _start(self):
        self.daemon = Daemon(kafka().address, self.topic, self.folder, **self.settings)
        self.daemon.wait_for(lambda: "Listening" in self.daemon.log)

    def _wait_a_while(self):
        time.sleep(random.uniform(0, 5 if self.settings is GA_ON else 2))
        assert self.daemon.process.poll() is None, self.daemon.log

    def _wait_for_checkpoints(self):
        before = self.daemon.metric("checkpoint_duration_seconds_count")
        self.daemon.wait_for(lambda: self.daemon.metric("checkpoint_duration_seconds_count") > before + 2)

    def kill(self):
        """One kill in ten may strike during the start and the restore."""
        if random.random() < 0.9:
            self.daemon.wait_for(lambda: "Learning" in self.daemon.log)
            if self.settings is GA_ON:  # the worker takes longer to start than most waits last
                self.daemon.wait_for(
                    lambda: (
                        '"optimising":true' in self.daemon.get("/status")[1] or "Optimiser" in self.daemon.log
                    )
                )
        self._wait_a_while()
        self.daemon.kill()
        self._start()

    def truncate(self):
        self._wait_for_checkpoints()
        self._wait_a_while()
        self.daemon.kill()
        truncate_newest(self.daemon.state, random.choice(["manifest", "models"]))
        self._start()

    def kill_worker(self):
        (worker,) = self.daemon.wait_for(lambda: list(filter(is_running, children(self.daemon))))
        self._wait_a_while()
        os.kill(worker, signal.SIGKILL)
        self.daemon.wait_for(lambda: not is_running(worker))
        self._wait_for_checkpoints()

    def kill_broker(self):
        self._wait_for_checkpoints()
        self._wait_a_while()
        kafka().kill()
        kafka().start()
        self._wait_for_checkpoints()


def suffer(data, fault, times, settings):
    ordeal = Ordeal(settings)
    try:
        with feeding(data, ordeal.topic, 1500 if settings is GA_ON else 400):
            for _ in range(times):
                fault(ordeal)
    finally:
        ordeal.daemon.kill()
    return audit(ordeal.topic, ordeal.folder, settings, times)


def faults(data):
    """The broker is shared, so it is killed only once the other runs are over."""
    cases = [
        ("`kill -9`", Ordeal.kill, GA_OFF),
        ("`kill -9`", Ordeal.kill, GA_ON),
        ("`kill -9`, and the newest manifest or models file cut in half", Ordeal.truncate, GA_OFF),
        ("`kill -9` of the GA's worker", Ordeal.kill_worker, GA_ON),
    ]
    kafka(), frames(data)

    def lines():
        with ThreadPoolExecutor(2) as pool:
            yield from pool.map(lambda case: [case[0], *suffer(data, case[1], FAULTS, case[2])], cases)
        yield ["`kill -9` of the broker", *suffer(data, Ordeal.kill_broker, -(-FAULTS // 3), GA_OFF)]

    show("Faults", ["Fault", *HEADER], lines())


def fuzz(_):
    """The tests' fuzzers, with many more examples."""
    command = [sys.executable, "-m", "pytest", "-q", "tests/service/shards/test_fuzz.py"]
    subprocess.run(command, env=os.environ | {"FUZZ_EXAMPLES": "1000"}, check=True)
