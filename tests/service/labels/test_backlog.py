import random
import time

import numpy as np
import pytest

from stream_ecos.service.labels import backlog as module
from stream_ecos.service.labels.backlog import Backlog, checked_times
from tests.service.samples import source

NOW = 1_800_000_000_000
DAY = 86_400_000


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([5, 6, 7], [5, 6, 7]),
        ([5, -1, NOW * 1000, NOW * 1000, 7], [5, -1, -1, -1, 7]),
        ([NOW + 5000], [NOW]),
        ([5, 9 * DAY, 9 * DAY, 6, 7, 8, 9], [5, 8, 8, 6, 7, 8, 9]),
        ([DAY, DAY, 0, DAY, DAY, DAY], [DAY, DAY, 0, DAY, DAY, DAY]),
        ([5, 9 * DAY, 9 * DAY + 1], [5, 9 * DAY, 9 * DAY + 1]),
    ],
    ids=["sound", "no times", "a fast clock", "two far ahead", "one far behind", "a true leap"],
)
def test_stamps_are_checked_against_the_clock_and_their_neighbours(stamps, times):
    assert checked_times(np.array(stamps), NOW).tolist() == times


def read(logs, rng):
    """Everything in `logs`, fetched in pieces of random size and consumed in others. Also the most ever held."""
    backlog, unread, order, most = Backlog(logs, "labels"), {p: list(log) for p, log in logs.items()}, [], 0
    total = sum(map(len, logs.values()))
    while len(order) < total:
        if wanted := [p for p in logs if unread[p] and p not in backlog.full]:
            partition, count = rng.choice(wanted), rng.randint(1, 400)
            backlog.add(partition, unread[partition][:count])
            del unread[partition][:count]
        most = max(most, total - len(order) - sum(map(len, unread.values())))
        taken = backlog.peek(lambda partition: bool(unread[partition]))[: rng.randint(1, 900)]
        backlog.remove(taken)
        order += [(m.timestamp, m.topic, m.partition, m.offset) for m in taken]
    return order, most


def test_the_order_depends_only_on_the_partitions_and_little_is_held():
    rng = random.Random(0)
    logs = {}
    for topic, number, step in (("t", 0, 10), ("t", 1, 1000), ("labels", 0, 30)):
        stamps = [rng.choice([-1, 10**9]) if rng.random() < 0.02 else step * i for i in range(4000)]
        logs[topic, number] = [source({}, i, None, stamp, topic, number) for i, stamp in enumerate(stamps)]
    (first, most), (second, _) = read(logs, rng), read(logs, rng)
    assert first == second
    assert most < 3 * 1500
    for partition in logs:
        assert [offset for _, *where, offset in first if tuple(where) == partition] == list(range(4000))
    times = np.array([time for time, *_ in first if 0 <= time < 10**9])
    assert (np.maximum.accumulate(times) - times).max() <= 5000  # a mended stamp is a few records ahead


def test_partitions_without_times_take_turns():
    logs = {(topic, 0): [source({}, i, None, -1, topic) for i in range(20)] for topic in ("labels", "t")}
    assert [topic for _, topic, *_ in read(logs, random.Random(0))[0]] == ["t", "labels"] * 20


def test_a_partition_that_gives_nothing_holds_the_others_up_only_for_a_while(monkeypatch):
    backlog = Backlog([("t", 0), ("t", 1)], None)
    backlog.add(("t", 0), [source({})])
    stuck = {("t", 1)}
    assert (backlog.peek(stuck.__contains__), backlog.whole) == ([], True)
    assert (len(backlog.peek(stuck.__contains__, offline=stuck)), backlog.whole) == (1, False)
    later = time.monotonic() + 31
    monkeypatch.setattr(module.time, "monotonic", lambda: later)
    assert (len(backlog.peek(stuck.__contains__)), backlog.whole) == (1, False)
    assert (len(backlog.peek(lambda _: False)), backlog.whole) == (1, True)
