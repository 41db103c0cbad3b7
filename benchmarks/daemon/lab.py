"""What the parts share: one broker, the speech as records, and quick ways to fill and read topics.

librdkafka does the filling and reading, so that the benchmark leaves the cores to the daemon.
"""

import atexit
import functools
import itertools
import os
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.streams import NOT_FEATURES, speech
from tests.rig import Broker, Daemon

RECORDS = int(os.environ.get("RECORDS", 200_000))
ROUNDS = int(os.environ.get("ROUNDS", 3))
encode = msgspec.json.encode
_until_exit = ExitStack()
atexit.register(_until_exit.close)


def scratch():
    return Path(_until_exit.enter_context(tempfile.TemporaryDirectory()))


@functools.cache
def kafka():
    return _until_exit.enter_context(Broker(scratch()))


@functools.cache
def frames(data):
    """The speech: its features as a frame, its labels, and its speakers."""
    table = speech(data)
    return table.drop(columns=NOT_FEATURES), table["label"].tolist(), table["speaker"].tolist()


def spoken(data, count, named=False):
    """`count` labelled records with ids. After the speech's end it repeats, with a little noise."""
    X, labels, _ = frames(data)
    names, noise = list(X.columns), np.random.default_rng(0)

    def rows():
        yield from map(np.ndarray.tolist, X.to_numpy())
        while True:
            yield from map(np.ndarray.tolist, (X.to_numpy() + noise.normal(0, 0.5, X.shape)).round(2))

    for i, row, label in zip(range(count), rows(), itertools.cycle(labels)):
        yield {"id": str(i), "features": dict(zip(names, row, strict=True)) if named else row, "label": label}


def packed_batches(data, count, rows):
    """The same records in batches: as pairs of matrix and labels, and as packed MessagePack."""
    records, pairs = spoken(data, count), []
    while part := list(itertools.islice(records, rows)):
        pairs.append((np.array([r["features"] for r in part], "<f4"), [r["label"] for r in part]))
    documents = ({"features": X.tobytes(), "width": X.shape[1], "labels": y} for X, y in pairs)
    return pairs, list(map(msgspec.msgpack.encode, documents))


def producer(broker, **config):
    """It sends a key where Java's and kafka-python's producers would."""
    common = {"bootstrap.servers": broker.address, "enable.idempotence": True, "log_level": 0}
    return Producer(common | {"partitioner": "murmur2_random", "queue.buffering.max.messages": 0} | config)


def fill(topic, values, keys=None, broker=None):
    sender = producer(broker or kafka())
    for value, key in zip(values, keys or itertools.repeat(None), strict=False):
        sender.produce(topic, value if isinstance(value, bytes) else encode(value), key)
    assert not sender.flush(120)
    return topic


def reader(topic, partitions=1):
    config = {"bootstrap.servers": kafka().address, "group.id": "benchmark", "enable.auto.commit": False}
    consumer = Consumer(config | {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 5})
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(partitions)])
    return consumer


def answer_times(topic, partitions=1):
    """When each answer to `topic` was handed to the producer, in seconds, earliest first."""
    topic, stamps = f"{topic}.predictions", []
    with closing(reader(topic, partitions)) as consumer:
        count = sum(consumer.get_watermark_offsets(TopicPartition(topic, n))[1] for n in range(partitions))
        while len(stamps) < count:
            stamps += [message.timestamp()[1] for message in consumer.consume(10_000, 0.1)]
    return np.sort(stamps) / 1000


def rate(times, skip=0.1):
    """Answers a second, leaving out the first `skip` of them."""
    first = int(skip * len(times))
    return (len(times) - first) / (times[-1] - times[first])


@contextmanager
def running(topic, *flags, folder=None, **settings):
    daemon = Daemon(kafka().address, topic, folder or scratch(), *flags, **settings)
    try:
        yield daemon
    finally:
        daemon.kill()


def run_to_end(topic, **settings):
    with running(topic, "--until-end", **settings) as daemon:
        return daemon.finish(600)


def process_status(pid, field):
    """A number from /proc/PID/status, such as VmHWM (in kB) or Threads."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0])


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began
