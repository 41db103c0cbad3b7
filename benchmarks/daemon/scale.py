"""Many keys and many instances."""

import json
import random
import signal
import time
from contextlib import ExitStack
from datetime import datetime

import numpy as np

from benchmarks.daemon.faults import GA_OFF, GA_ON, HEADER, audit, feeding
from benchmarks.daemon.lab import (
    answer_times,
    encode,
    fill,
    kafka,
    packed_batches,
    process_status,
    producer,
    rate,
    running,
    scratch,
    spoken,
)
from benchmarks.daemon.speed import BATCH_ROWS, RECORDS
from benchmarks.streams import show
from tests.rig import wait_for
from tests.service.audit import children

PARTITIONS = 12
KEYS = 10_000


def _balanced(daemons):
    share = PARTITIONS // len(daemons)
    for daemon in daemons:
        daemon.wait_for(lambda: daemon.metric("assigned_partitions") == share)  # noqa: B023


def _churn(data, settings, keys, rounds=2):
    topic, folder, moments = kafka().create_topic(PARTITIONS), scratch(), random.Random(0)
    settings = settings | {
        "model__per": "key",
        "kafka__session_timeout_seconds": 4,
        "checkpoint__every_seconds": 1,
    }
    with ExitStack() as stack:
        members = [stack.enter_context(running(topic, folder=folder, **settings)) for _ in range(3)]
        _balanced(members)
        with feeding(data, topic, 1000, keys):
            for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP) * rounds:
                time.sleep(moments.uniform(1, 3))
                (victim := members.pop(moments.randrange(3))).process.send_signal(number)
                _balanced(members)
                time.sleep(moments.uniform(1, 3))
                if number == signal.SIGSTOP:
                    victim.process.send_signal(signal.SIGCONT)
                    members.append(victim)
                else:
                    members.append(stack.enter_context(running(topic, folder=folder, **settings)))
                _balanced(members)
    return [keys, *audit(topic, folder, settings, 3 * rounds)]


def group(data):
    """With the GA on there are fewer keys, so that each has enough rows to be tuned."""
    lines = (_churn(data, *case) for case in ((GA_OFF, 1000), (GA_ON, 12)))
    show(
        "Three instances: SIGTERM, kill -9 and SIGSTOP in turn, each followed by a join",
        ["Keys", *HEADER],
        lines,
    )


def takeover(data):
    """Default settings."""
    topic, folder, seconds = (
        kafka().create_topic(PARTITIONS),
        scratch(),
        {signal.SIGKILL: [], signal.SIGTERM: []},
    )
    with ExitStack() as stack, feeding(data, topic, 1000):
        learner = stack.enter_context(running(topic, folder=folder)).wait_until_ready()
        for number in (*seconds,) * 3:
            standby = stack.enter_context(running(topic, folder=folder))
            standby.wait_for(lambda: "Standing by" in standby.log)  # noqa: B023
            began = time.perf_counter()
            learner.process.send_signal(number)
            standby.wait_for(lambda: standby.metric("predictions_total"))  # noqa: B023
            seconds[number].append(time.perf_counter() - began)
            learner = standby
    lines = ([number.name, *each] for number, each in seconds.items())
    show(
        "Seconds from the signal to the standby's first prediction",
        ["Signal", "First", "Second", "Third"],
        lines,
    )


def _random_keys(count, keys):
    return [b"%d" % key for key in np.random.default_rng(0).integers(keys, size=count).tolist()]


def _drain(daemon, records):
    while daemon.metric("records_total") < records:
        assert daemon.process.poll() is None, daemon.log
        time.sleep(1)


def _backlog(values, partitions, folder=None, **settings):
    """Drain a topic whose keys are drawn at random, the worst order. Time runs from the daemon's assignment."""
    topic = fill(kafka().create_topic(partitions), values, _random_keys(len(values), KEYS))
    with running(topic, folder=folder, **settings) as daemon:
        _drain(daemon, len(values))
        line = [int(daemon.metric(name)) for name in ("keys", "models")]
        daemon.wait_for(lambda: time.sleep(0.5) or _committed(topic) == len(values))
        peak = sum(process_status(pid, "VmHWM") for pid in (daemon.process.pid, *children(daemon))) / 1000
        began = next(
            json.loads(text)["time"] for text in daemon.stop().log.splitlines() if '"Learning"' in text
        )
    seconds = answer_times(topic, partitions)[-1] - datetime.fromisoformat(began).timestamp()
    return topic, [partitions, *line, round(peak), round(len(values) / seconds)]


def _committed(topic):
    with kafka().admin() as admin:
        (offsets,) = admin.list_group_offsets(f"stream-ecos.{topic}").values()
    return sum(each.offset for each in offsets.values())


def keys(data, partitions=PARTITIONS):
    """Default settings. The peak is that of the daemon and its worker, up to the last checkpoint."""
    values = list(map(encode, spoken(data, 40 * KEYS)))
    single = _backlog(values, partitions)[1]
    many = _backlog(values, partitions, model__per="key")[1]
    lines = ([*line, 100 * line[-1] / single[-1]] for line in (single, many))
    header = ["Partitions", "Models", "In memory", "Peak MB", "Records a second", "% of one model"]
    show(f"{len(values):,} records with {KEYS:,} keys", header, lines)


def crowded_keys(data):
    """All in one partition, whose models do not fit in memory."""
    keys(data, partitions=1)


def checkpoints(data):
    """What is written after one record for each of some keys."""
    values, folder = list(map(encode, spoken(data, 10 * KEYS))), scratch()
    settings = {"model__per": "key", "checkpoint__every_seconds": 1}
    topic, _ = _backlog(values, PARTITIONS, folder, **settings)

    def cost(changed):
        names = "checkpoint_written_bytes_total", "checkpoint_duration_seconds_sum"
        before, records = [daemon.metric(name) for name in names], _committed(topic)
        fill(topic, values[:changed], [b"%d" % key for key in range(changed)])
        daemon.wait_for(lambda: time.sleep(1) or _committed(topic) == records + changed)
        written, seconds = (daemon.metric(name) - was for name, was in zip(names, before, strict=True))
        return [changed, written / 1e6, round(1000 * seconds)]

    with running(topic, folder=folder, **settings) as daemon:
        daemon.wait_until_ready()
        header = ["Keys changed", "MB written", "Milliseconds, summed over shards"]
        show(f"Checkpoints of {KEYS:,} keys", header, map(cost, (10, 100, 1000, KEYS)))


def _group_rate(count, values, **settings):
    """The records are one transaction, so that all appear at once, when the group has settled."""
    topic, folder = kafka().create_topic(PARTITIONS), scratch()
    with ExitStack() as stack:
        members = [
            stack.enter_context(running(topic, folder=folder, model__per="key", **settings))
            for _ in range(count)
        ]
        sender = producer(kafka(), **{"transactional.id": topic})
        sender.init_transactions()
        sender.begin_transaction()
        for i, value in enumerate(values):
            sender.produce(topic, value, b"%d" % (i % PARTITIONS), i % PARTITIONS)
        sender.flush()
        _balanced(members)
        sender.commit_transaction()
        wait_for(lambda: time.sleep(0.5) or sum(m.metric("records_total") for m in members) == len(values))
        for member in members:
            member.stop()
    return rate(answer_times(topic, PARTITIONS))


def instances(data):
    """One key in each partition, with the GA off: the broker and both instances already share two cores."""
    values, batches = (
        list(map(encode, spoken(data, RECORDS))),
        packed_batches(data, 3 * RECORDS, BATCH_ROWS)[1],
    )
    forms = (
        ("One JSON vector", values, 1, "json"),
        (f"{BATCH_ROWS} packed vectors", batches, BATCH_ROWS, "msgpack"),
    )

    def lines():
        for name, records, rows, encoding in forms:
            settings = {"records__format": encoding, "optimiser__enabled": False}
            one, two = (rows * _group_rate(count, records, **settings) for count in (1, 2))
            yield [name, round(one), round(two), f"{two / one:.2f}"]

    show("Vectors a second", ["A record holds", "One instance", "Two", "Ratio"], lines())
