"""Sending a stream to a topic at a chosen rate."""

import time
from collections.abc import Callable, Iterable, Iterator

from stream_ecos.service.kafka.feeder import Feeder
from stream_ecos.tables import Table
from stream_ecos_sim.records import encode
from stream_ecos_sim.scenario import Stage

_REPORT_EVERY = 100


def replay(
    table: Table,
    stages: Iterable[Stage],
    feeder: Feeder,
    rate: float | None = None,
    until: Callable[[], bool] = lambda: False,
) -> Iterator[int]:
    """Send the stream, yielding every few records how many have gone. It ends once all are confirmed.

    Without a `rate`, records go as fast as the broker takes them.
    A caller that dawdles between two yields holds the stream up, and the time is not made good later.
    Nothing more is sent once `until()` is true.
    """
    with feeder:
        due = time.monotonic()
        for gap, key, value in _paced(table, stages, rate):
            while gap and (early := due - time.monotonic()) > 0.001 and not until():
                time.sleep(min(early, 0.2))
            if until():
                break
            due += gap
            feeder.send(key, value)
            if feeder.sent % _REPORT_EVERY == 0 or gap > 0.01:
                yield feeder.sent
                due = max(due, time.monotonic() - 0.25)
    yield feeder.sent


def _paced(
    table: Table, stages: Iterable[Stage], rate: float | None
) -> Iterator[tuple[float, bytes | None, bytes]]:
    """The seconds to leave after each record, its key and its value."""
    for stage in stages:
        gap = 1 / (rate * stage.speed) if rate else 0.0
        for key, value in encode(table, stage.events):
            yield gap, key, value
