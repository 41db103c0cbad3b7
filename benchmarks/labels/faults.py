"""Kills, freezes and rebalances while very many rows wait."""

import itertools
import random
import signal
import time

from benchmarks.daemon.lab import kafka, scratch
from benchmarks.labels.lab import BATCH, dead_letters, labels, messages, new_topic, rows, run, send
from benchmarks.tables import show
from tests.rig import Daemon
from tests.service.audit import fingerprints

SETTINGS = {
    "optimiser__enabled": False,
    "kafka__session_timeout_seconds": 3,
    "checkpoint__every_seconds": 0.5,
}
_KEYS = 8


def _kill(group, start):
    group.pop(0).kill()
    group.append(start())


def _freeze(group, start):
    """It sleeps until another instance has taken its place."""
    frozen = group[0]
    frozen.process.send_signal(signal.SIGSTOP)
    group.append(start())
    group[-1].wait_for(lambda: "Learning" in group[-1].log)
    time.sleep(random.uniform(0, 2))
    frozen.process.send_signal(signal.SIGCONT)
    time.sleep(random.uniform(1, 3))
    group.pop(0).kill()


def _rebalance(group, start):
    """Another instance joins, and then this one leaves."""
    group.append(start())
    group[-1].wait_for(lambda: "Learning" in group[-1].log or "Standing by" in group[-1].log)
    time.sleep(random.uniform(0, 2))
    group.pop(0).stop()


def _suffer(count, rounds, per):
    """Rows and labels keep coming, `count` rows apart. A fault strikes while each new piece is being learned."""
    partitions, settings = (2 if per == "key" else 1), SETTINGS | {"model__per": per}
    topic, folder, waiting, piece = (
        new_topic(partitions),
        scratch(),
        count // BATCH,
        max(count // BATCH // 20, 1),
    )

    def keyed(make, batch):
        return make(batch), {"key": b"%d" % (batch % _KEYS), "partition": batch % partitions}

    def start():
        return Daemon(kafka().address, topic, folder, **settings)

    first = range(10**6, 10**6 + _KEYS)
    send(topic, [keyed(lambda batch: rows(batch, labelled=True), batch) for batch in first])
    send(topic, (keyed(rows, batch) for batch in range(waiting)))
    group, sent, fewest = [start()], 0, count
    try:
        for fault in itertools.islice(itertools.cycle([_kill, _freeze, _rebalance]), 3 * rounds):
            owner = group[0]
            level = owner.wait_for(
                lambda o=owner: (n := o.metric("pending_labels")) >= count and n, seconds=600
            )
            fewest, batches = min(fewest, int(level)), range(sent, sent := sent + piece)
            send(topic, (keyed(*pair) for b in batches for pair in ((rows, waiting + b), (labels, b))))
            time.sleep(random.uniform(0, 1))
            fault(group, start)
    finally:
        for daemon in group:
            daemon.kill()
    send(topic, (keyed(labels, batch) for batch in range(sent, waiting + sent)))
    broken, apart = run(topic, folder, **settings), scratch()
    run(topic, apart, kafka__group=f"{topic}-once", kafka__predictions_topic=f"{topic}-once", **settings)
    same = fingerprints(folder / "state") == fingerprints(apart / "state")
    said = [
        {_answer(m) for m in messages(name, partitions)} for name in (f"{topic}.predictions", f"{topic}-once")
    ]
    counts = (waiting + sent + len(first)) * BATCH, broken.learned, dead_letters(topic, partitions).total()
    return per, rounds, fewest, *counts, *("yes" if equal else "NO" for equal in (same, said[0] == said[1]))


def _answer(message):
    """The two runs differ in the model's name, which is their group."""
    return hash(message.value().replace(b"-once", b"").replace(b"stream-ecos.", b""))


def faults(count, rounds):
    header = ["A model per", "Of each fault", "Rows waiting", "Labels sent", "Learned", "Dead-lettered"]
    header += ["Models equal to an unbroken run's", "Answers equal"]
    show("Kills, freezes and rebalances", header, (_suffer(count, rounds, per) for per in ("topic", "key")))
