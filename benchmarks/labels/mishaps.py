"""Streams on which late labels are easily lost, each run with the default settings.

Each case takes the scale, and returns the number of labels that it sent, its run, and its topic and partitions.
"""

from itertools import chain

from benchmarks.daemon.lab import kafka, scratch
from benchmarks.labels.lab import (
    BATCH,
    DAY,
    dead_letters,
    labels,
    messages,
    new_topic,
    now,
    rows,
    run,
    send,
    singly,
)
from benchmarks.tables import show
from tests.service.kafka.test_truncation import cut


def _batches(count, scale):
    return range(max(1, round(count * scale / BATCH)))


def _singles(make, batches, **arguments):
    return ((record, arguments) for batch in batches for record in singly(make(batch)))


def _simple(sent, records, partitions=1, **settings):
    topic = send(new_topic(partitions), records)
    return sent, run(topic, **settings), topic, partitions


def single_records(scale):
    """600,000 rows, then their labels"""
    batches = _batches(600_000, scale)
    return _simple(len(batches) * BATCH, chain(_singles(rows, batches), _singles(labels, batches)))


def batch_records(scale):
    """3,000,000 rows in batches, then their labels"""
    batches = _batches(3_000_000, scale)
    return _simple(len(batches) * BATCH, chain(map(rows, batches), map(labels, batches)))


def burst(scale):
    """Five days of 300,000 rows, labelled a day later, and a burst of 300,000"""
    each, start = len(_batches(300_000, scale)), now() - 6 * DAY
    times = [start + DAY * batch // each for batch in range(5 * each)] + [start + 3 * DAY // 2] * each
    timed = [
        (time + delay, make, b) for b, time in enumerate(times) for delay, make in ((0, rows), (DAY, labels))
    ]
    timed.sort(key=lambda one: one[0])
    return _simple(len(times) * BATCH, ((make(batch), {"timestamp": time}) for time, make, batch in timed))


def backlog(scale):
    """A day's backlog of 1,000,000 on two topics of 8 partitions, labels two minutes late"""
    batches, start, topic = _batches(1_000_000, scale), now() - 2 * DAY, new_topic(8)
    for name, make, delay in ((topic, rows, 0), (new_topic(8, f"{topic}-labels"), labels, 120_000)):
        times = (start + delay + DAY * batch // len(batches) for batch in batches)
        send(
            name,
            ((make(batch), {"timestamp": time, "partition": batch % 8}) for batch, time in enumerate(times)),
        )
    return len(batches) * BATCH, run(topic, kafka__labels_topic=f"{topic}-labels"), topic, 8


def microseconds(_):
    """5,000 waiting rows, then two records stamped in microseconds"""
    odd = [(record, {"timestamp": now() * 1000}) for record in singly(rows(5))[:2]]
    return _simple(5000, chain(_singles(rows, range(5)), odd, _singles(labels, range(5))))


def no_times(_):
    """Rows stamped -1, labels with real times"""
    topic = send(new_topic(), chain(_singles(rows, range(5), timestamp=-1), _singles(labels, range(5))))
    assert sum(message.timestamp()[1] == -1 for message in messages(topic)) == 5000
    return 5000, run(topic), topic, 1


def eight_days(_):
    """Labels 8 days late"""
    return _simple(
        5000, chain(_singles(rows, range(5), timestamp=now() - 8 * DAY), _singles(labels, range(5)))
    )


def no_key(_):
    """Labels without the key, under a model per key"""
    keyed = (_singles(rows, [batch], key=b"%d" % batch) for batch in range(5))
    return _simple(5000, chain(*keyed, _singles(labels, range(5))), 3, model__per="key")


def daily_ids(_):
    """Ids that restart daily"""
    days = [
        (record, {"timestamp": now() - (3 - day) * DAY + delay})
        for day in range(3)
        for make, delay in ((rows, 0), (labels, 3_600_000))
        for record in singly(make(day, first_id=0))
    ]
    return _simple(3000, days)


def renamed(_):
    """The label field renamed after a third of the records"""
    records = [record for batch in range(3) for record in singly(rows(batch, labelled=True))]
    for record in records[BATCH:]:
        record["target"] = record.pop("label")
    return _simple(3000, records)


def cut_back(_):
    """The log cut back from 200 to 100 and refilled"""
    topic, folder, records = new_topic(), scratch(), singly(rows(0, labelled=True))
    for start in (0, 100):
        send(topic, records[start : start + 100])
    run(topic, folder)
    kafka().kill()
    cut(kafka(), topic, 100)
    kafka().start()
    return 300, run(send(topic, records[200:300]), folder), topic, 1


CASES = [single_records, batch_records, burst, backlog, microseconds, no_times]
CASES += [eight_days, no_key, daily_ids, renamed, cut_back]


def mishaps(scale, names):
    def line(case):
        sent, result, topic, partitions = case(scale)
        dead = ", ".join(f"{count:,} `{reason}`" for reason, count in dead_letters(topic, partitions).items())
        accuracy = result.closing.get("accuracy")
        accuracy = f"{accuracy:.0%}" if accuracy and case in (burst, backlog) else ""
        return case.__doc__, sent, result.learned, dead or 0, result.warned, accuracy, result.exit_code

    header = ["Stream", "Labels sent", "Learned", "Dead-lettered", "Warned of", "Accuracy", "Exit code"]
    show("Where labels end", header, (line(case) for case in CASES if not names or case.__name__ in names))
