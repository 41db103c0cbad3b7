"""Very many waiting rows, and more than there is room for."""

import json

import numpy as np

from benchmarks.daemon.lab import scratch
from benchmarks.labels.lab import BATCH, DAY, labels, messages, new_topic, now, rows, run, send
from benchmarks.tables import show

_BYTES_A_ROW = 256
"""What one of these rows counts for against the disk limit."""


def _three_runs(count):
    """Each as its name, its rows, the labels that it learned, and the run.

    The model first learns a few batches, so that the rows that wait are answered by a full network.
    """
    batches, first = range(count // BATCH), range(count // BATCH, count // BATCH + 20)
    at_once = run(send(new_topic(), (rows(batch, labelled=True) for batch in batches[:1000])))
    topic, folder = send(new_topic(), (rows(batch, labelled=True) for batch in first)), scratch()
    before = run(topic, folder).learned
    storing = run(send(topic, map(rows, batches)), folder)
    assert storing.closing["waiting"] == {"rows": count}, storing.closing
    joining = run(send(topic, map(labels, batches)), folder)
    return [
        ("Rows that carry their labels", at_once.learned, at_once.learned, at_once),
        ("Rows that wait", count, storing.learned - before, storing),
        ("A restart, then their labels", count, joining.learned - before, joining),
    ]


def waiting(count):
    def line(name, rows_read, learned, result):
        usage = result.peak_megabytes, result.peak_state_bytes // 2**20, result.start_seconds
        return name, rows_read, learned, *usage, 1e6 * result.cpu_seconds / rows_read

    header = ["Run", "Rows", "Learned", "Peak memory, MiB", "Peak state, MiB", "Start, s", "CPU a row, µs"]
    show("Many rows waiting", header, (line(*one) for one in _three_runs(count)))


def speed(count):
    rates = {name: rows_read / result.seconds for name, rows_read, _, result in _three_runs(count)}
    first, storing, joining = rates.values()
    rates["The last two together"] = 1 / (1 / storing + 1 / joining)
    lines = ((name, round(rate), f"{rate / first:.0%}") for name, rate in rates.items())
    show("The rate with late labels", ["Run", "Rows a second", "Of the first"], lines)


def overload(limit_rows):
    """Twice as many rows wait as the disk limit has room for."""
    room, start = limit_rows // BATCH, now() - 9 * DAY
    gigabytes = limit_rows * _BYTES_A_ROW / 2**30

    def line(name, count, delay_of):
        timed = sorted([(b, 0, b) for b in range(count)] + [(b + delay_of(b), 1, b) for b in range(count)])
        records = (((rows, labels)[kind](b), {"timestamp": start + 1000 * time}) for time, kind, b in timed)
        topic = send(new_topic(), records)
        send(topic, [rows(count)])  # it is past the horizon, so no label is left waiting
        result = run(topic, labels__max_gigabytes=gigabytes)
        lost = [json.loads(message.value())["id"] for message in messages(f"{topic}.dead-letters")]
        assert result.learned + len(set(lost)) == result.learned + len(lost) == count * BATCH
        shares = 1 - np.bincount(np.array(lost) * 10 // (count * BATCH), minlength=10) / (count * BATCH / 10)
        tenths = " ".join(f"{100 * share:.0f}" for share in shares)
        return (
            name,
            count * BATCH,
            result.learned,
            tenths,
            f"{result.peak_state_bytes / gigabytes / 2**30:.1f}",
        )

    cases = [
        ("All the rows, then all their labels", 2 * room, lambda _: 2 * room),
        ("A steady stream", 10 * room, lambda _: 2 * room),
        (
            "The same, but labels are prompt from half way",
            10 * room,
            lambda b: 2 * room if b < 5 * room else 1,
        ),
    ]
    header = [
        "Stream",
        "Labels sent",
        "Learned",
        "Learned in each tenth of the rows, %",
        "Peak state, in limits",
    ]
    show("Twice the disk limit", header, (line(*case) for case in cases))
