"""Five million records, or `RECORDS`, through one daemon with default settings."""

import os
import time
from collections import deque

from benchmarks.daemon.lab import encode, kafka, process_status, producer, running, spoken
from benchmarks.tables import show
from tests.service.audit import children, learned

RECORDS = int(os.environ.get("RECORDS", 5_000_000))
_AHEAD = 100_000
_DELAY = 5000


def _values(data):
    """Rows, and their labels `_DELAY` rows later. One record in a hundred is cut short."""
    labels = deque()
    for i, record in enumerate(spoken(data, RECORDS)):
        labels.append(encode({"id": record["id"], "label": record.pop("label")}))
        yield (value := encode(record))
        if i >= _DELAY:
            yield labels.popleft()
        if i % 99 < 2:
            yield value[:100]


def _footprint(daemon):
    pid, disk = daemon.process.pid, 0
    for entry in daemon.state.glob("*/*"):
        try:
            disk += entry.stat().st_size
        except FileNotFoundError:
            continue
    worker = sum(process_status(child, "VmRSS") for child in children(daemon))
    memory = process_status(pid, "VmRSS") / 1000, worker / 1000
    return *memory, process_status(pid, "Threads"), len(os.listdir(f"/proc/{pid}/fd")), disk / 1e6


def soak(data):
    topic = kafka().create_topic(**{"retention.bytes": str(2**29), "segment.bytes": str(2**27)})
    sender, sent = producer(kafka()), {"labels": 0, "bad": 0}

    def lines():
        samples = []
        for count, value in zip(range(1, RECORDS + 1), _values(data), strict=False):
            sender.produce(topic, value)
            sent["labels"] += b'"label"' in value
            sent["bad"] += not value.endswith(b"}")
            if count % 10_000 == 0:
                sender.poll(0)
                while daemon.metric("records_total") < count - (_AHEAD if count < RECORDS else 0):
                    assert daemon.process.poll() is None, daemon.log
                    time.sleep(0.3)
                samples.append(_footprint(daemon))
            if count % (RECORDS // 10) == 0:
                yield [f"{count:,}", *map(max, zip(*samples, strict=True)), int(daemon.metric("nodes"))]
                samples = []

    with running(topic) as daemon:
        daemon.wait_until_ready()
        header = ["Records", "Daemon, MB", "Worker, MB", "Threads", "Open files", "State, MB", "Nodes"]
        show("The most seen in each tenth of the soak", header, lines())
        counts = [daemon.metric("records_total", outcome="dead_letter")]
        counts += [daemon.metric("optimisation_duration_seconds_count")]
        counts += [daemon.metric("optimisations_total", result=result) for result in ("promoted", "failed")]
        line = [sent["labels"], learned(daemon.stop().state), sent["bad"], *map(int, counts)]
    show(
        "The soak in all",
        ["Labels sent", "Learned", "Bad records", "Dead letters", "GA runs", "Promoted", "Failed"],
        [line],
    )
