"""Many instances."""

import random
import signal
import time
from contextlib import ExitStack

from benchmarks.daemon.faults import FAULTS, GA_OFF, GA_ON, HEADER, audit, feeding
from benchmarks.daemon.lab import (
    RECORDS,
    answer_times,
    encode,
    kafka,
    packed_batches,
    producer,
    rate,
    running,
    scratch,
    spoken,
)
from benchmarks.daemon.speed import BATCH_ROWS
from benchmarks.tables import show
from tests.rig import wait_for

PARTITIONS = 12


def _balanced(daemons):
    share = PARTITIONS // len(daemons)
    for daemon in daemons:
        daemon.wait_for(lambda: daemon.metric("assigned_partitions") == share)  # noqa: B023


def _churn(data, settings, keys):
    rounds = -(-FAULTS // 6)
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
        "Faults among three instances",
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
