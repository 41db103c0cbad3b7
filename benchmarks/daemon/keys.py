"""A model for each of many keys."""

import json
import os
import time
from datetime import datetime

import numpy as np

from benchmarks.daemon.lab import answer_times, encode, fill, kafka, process_status, running, scratch
from benchmarks.tables import show
from tests.service.audit import children

KEYS = int(os.environ.get("KEYS", 50_000))
ROWS_A_KEY = int(os.environ.get("ROWS_A_KEY", 20))
_VALUES, _CLASSES = 16, 3


def _records(count):
    """Three classes that overlap, and keys in random order, which is the worst."""
    random = np.random.default_rng(0)
    centres, classes = random.normal(size=(_CLASSES, _VALUES)), random.integers(_CLASSES, size=count)
    rows = (centres[classes] + 1.5 * random.normal(size=(count, _VALUES))).round(2)
    values = [
        encode({"id": i, "features": row.tolist(), "label": "abc"[label]})
        for i, (row, label) in enumerate(zip(rows, classes.tolist(), strict=True))
    ]
    return values, [b"%d" % key for key in random.integers(KEYS, size=count).tolist()]


def _committed(topic):
    with kafka().admin() as admin:
        (offsets,) = admin.list_group_offsets(f"stream-ecos.{topic}").values()
    return sum(each.offset for each in offsets.values())


def _value(metrics, name):
    return sum(float(value) for sample, value in metrics.items() if sample.startswith(f"stream_ecos_{name}"))


def _drain(topic, records, **settings):
    """Time runs from the daemon's assignment to its last answer, and the peak of memory to its last checkpoint."""
    with running(topic, **settings) as daemon:
        unsaved, done = [], False
        while not done:
            assert daemon.process.poll() is None, daemon.log
            time.sleep(1)
            metrics = dict(line.rsplit(" ", 1) for line in daemon.get("/metrics")[1].splitlines())
            unsaved.append(_value(metrics, "unsaved_seconds"))
            done = _value(metrics, "predictions_total") == records and not unsaved[-1]
        sizes = [int(daemon.metric(name)) for name in ("keys", "models")]
        peak = sum(process_status(pid, "VmHWM") for pid in (daemon.process.pid, *children(daemon))) // 1000
        began = next(
            json.loads(text)["time"] for text in daemon.stop().log.splitlines() if '"Learning"' in text
        )
    seconds = answer_times(topic)[-1] - datetime.fromisoformat(began).timestamp()
    return [*sizes, peak, max(unsaved), round(records / seconds)]


def keys(_):
    """One partition, and default settings."""
    values, names = _records(KEYS * ROWS_A_KEY)
    lines = [
        _drain(fill(kafka().create_topic(), values, names), len(values), model__per=per)
        for per in ("topic", "key")
    ]
    header = [
        "Records",
        "Models",
        "In memory",
        "Peak MB",
        "Longest unsaved, s",
        "Records a second",
        "% of one model",
    ]
    show("Many keys", header, ([len(values), *line, 100 * line[-1] / lines[0][-1]] for line in lines))


def checkpoints(_):
    """What is written after one record for each of some keys."""
    (values, names), folder = _records(5 * KEYS), scratch()
    settings = {"model__per": "key", "checkpoint__every_seconds": 2}
    topic = fill(kafka().create_topic(), values, names)

    def settle(records):
        daemon.wait_for(lambda: time.sleep(0.5) or _committed(topic) == records)
        return np.array(
            [daemon.metric(f"checkpoint_{name}") for name in ("written_bytes_total", "duration_seconds_sum")]
        )

    def cost(changed):
        before = settle(records := _committed(topic))
        fill(topic, values[:changed], [b"%d" % key for key in range(changed)])
        written, seconds = settle(records + changed) - before
        return [changed, f"{written / 1e6:,.2f}", round(1000 * seconds)]

    with running(topic, folder=folder, **settings) as daemon:
        daemon.wait_until_ready()
        settle(len(values))
        show(
            "Checkpoints of many keys",
            ["Keys changed", "MB written", "Milliseconds"],
            map(cost, (10, 1000, KEYS)),
        )
