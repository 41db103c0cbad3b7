"""Made-up rows of 20 values with an easy rule, ways to send them cheaply, and what a run made of them."""

import functools
import json
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass

import msgspec
import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.daemon.lab import encode, kafka, process_status, producer, reader, running, scratch
from tests.service.audit import learned

BATCH = 1000
DAY = 86_400_000
_POOL = 499
"""The values repeat after so many batches, under new ids."""


@functools.cache
def block(number):
    """One batch's values, and its labels: which of the first three values is the greatest."""
    values = np.random.default_rng(number).random((BATCH, 20)).round(3)
    return msgspec.Raw(encode(values.tolist())), ["abc"[best] for best in values[:, :3].argmax(axis=1)]


def rows(batch, labelled=False, first_id=None):
    values, names = block(batch % _POOL)
    return {"ids": _ids(batch, first_id), "features": values} | ({"labels": names} if labelled else {})


def labels(batch, first_id=None):
    return {"ids": _ids(batch, first_id), "labels": block(batch % _POOL)[1]}


def _ids(batch, first_id):
    first = batch * BATCH if first_id is None else first_id
    return list(range(first, first + BATCH))


def singly(record):
    """A batch as one record for each row."""
    names = {"ids": "id", "labels": "label"}
    columns = {names.get(name, name): msgspec.json.decode(encode(column)) for name, column in record.items()}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def now():
    return int(time.time() * 1000)


def new_topic(partitions=1, name=None):
    """It keeps old records, and takes any timestamp."""
    configs = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)}
    return kafka().create_topic(partitions, name, **configs)


def send(topic, records):
    """Each record is a value, or a tuple of a value and the arguments of `produce`."""
    sender = producer(kafka())
    for count, record in enumerate(records):
        value, arguments = record if isinstance(record, tuple) else (record, {})
        sender.produce(topic, encode(value), **arguments)
        while count % 100 == 0 and len(sender) > (500 if "ids" in value else 50_000):
            sender.poll(0.01)
    assert not sender.flush(120)
    return topic


def messages(topic, partitions=1):
    with closing(reader(topic, partitions)) as consumer:
        left = sum(consumer.get_watermark_offsets(TopicPartition(topic, n))[1] for n in range(partitions))
        while left:
            found = consumer.consume(min(left, 10_000), 0.1)
            left -= len(found)
            yield from found


@dataclass
class Run:
    """One `run --until-end`."""

    exit_code: int
    lines: list
    learned: int
    """By the checkpoint, so with all earlier runs on this state."""
    peak_megabytes: int
    peak_state_bytes: int
    """Of the files of what waits, in all the generations that are kept."""
    start_seconds: float
    """From the launch until it has restored its state and begins to read."""
    seconds: float
    """From then until its last checkpoint is written."""
    cpu_seconds: float
    """In the same span, without the optimiser's process."""

    @property
    def closing(self):
        return next((line for line in self.lines if line["message"] == "Stopped"), {})

    @property
    def warned(self):
        """The reasons that its warnings about labels gave, or else the start of its error."""
        ours = [line for line in self.lines if line["logger"].endswith((".labels", ".backlog"))]
        return ", ".join(dict.fromkeys(line.get("reason", "timestamp") for line in ours))


def run(topic, folder=None, *flags, **settings):
    launched, began, peak, disk, cpu = time.monotonic(), None, 0, 0, [0.0, 0.0]
    with running(
        topic, "--until-end", *flags, folder=folder or scratch(), log__format="json", **settings
    ) as daemon:
        while daemon.process.poll() is None:
            with suppress(OSError, IndexError):  # it may exit, or remove a file, at any moment
                peak, cpu[1] = process_status(daemon.process.pid, "VmHWM"), _cpu_seconds(daemon.process.pid)
                disk = max(
                    disk, sum(file.stat().st_size for file in daemon.state.glob("*/*") if _waits(file))
                )
            if began is None and '"Learning"' in daemon.log:
                began, cpu[0] = time.monotonic(), cpu[1]
            time.sleep(0.05)
        ended = time.monotonic()
    lines = [json.loads(line) for line in daemon.log.splitlines() if line.startswith("{")]
    if daemon.process.returncode:
        print(f"\nThe daemon said: {daemon.log.splitlines()[-1]}\n")
    began = began or ended
    spans = began - launched, ended - began, cpu[1] - cpu[0]
    return Run(daemon.process.returncode, lines, learned(daemon.state), peak // 1024, disk, *spans)


def _waits(file):
    return ".rows" in file.suffixes or ".index" in file.suffixes


def _cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return sum(map(int, stat.read().rpartition(") ")[2].split()[11:13])) / 100


def dead_letters(topic, partitions=1):
    """How many the topic's dead letters have of each reason."""
    return Counter(
        dict(m.headers())["reason"].decode() for m in messages(f"{topic}.dead-letters", partitions)
    )
