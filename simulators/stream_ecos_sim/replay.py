"""Sending a stream to a topic at a chosen rate."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.kafka.clients import check_login, connection_failures
from stream_ecos.tables import Table
from stream_ecos_sim.records import encode
from stream_ecos_sim.scenario import Stage

_MAX_UNCONFIRMED = 20_000
_PATIENCE_SECONDS = 10
_REPORT_EVERY = 100


class ReplayError(StreamEcosError):
    """The broker did not take the records."""


def replay(
    table: Table,
    stages: Iterable[Stage],
    topic: str,
    client: dict[str, Any],
    rate: float | None = None,
    until: Callable[[], bool] = lambda: False,
) -> Iterator[int]:
    """Send the stream, yielding every few records how many have gone. It ends once all are confirmed.

    `client` holds `KafkaProducer` arguments. Without a `rate`, records go as fast as the broker takes them.
    A caller that dawdles between two yields holds the stream up, and the time is not made good later.
    Nothing more is sent once `until()` is true.
    """
    brokers = client["bootstrap_servers"]
    where = brokers if isinstance(brokers, str) else ",".join(brokers)
    defaults = {"linger_ms": 5, "batch_size": 262_144, "max_block_ms": 1000 * _PATIENCE_SECONDS}
    with connection_failures() as failures:
        try:
            producer = KafkaProducer(**defaults | {"bootstrap_timeout_ms": 1000 * _PATIENCE_SECONDS} | client)
        except KafkaError as error:
            check_login(failures)
            cause = (failures or [error])[0]
            raise ReplayError(f"cannot reach a Kafka broker at {where}: {cause}") from error
    unconfirmed: deque[Any] = deque()
    sent = 0
    try:
        try:
            producer.partitions_for(topic)
        except KafkaTimeoutError:
            raise ReplayError(
                f"{where} has no topic {topic!r} and did not create it; create it first"
            ) from None
        due = time.monotonic()
        for gap, key, value in _paced(table, stages, rate):
            while gap and (early := due - time.monotonic()) > 0.001 and not until():
                time.sleep(min(early, 0.2))
            if until():
                break
            due += gap
            # Only within a partition is order kept, so records without a key all go to the first.
            unconfirmed.append(producer.send(topic, value, key, partition=0 if key is None else None))
            sent += 1
            if sent % _REPORT_EVERY == 0 or gap > 0.01:
                while unconfirmed and (unconfirmed[0].is_done or len(unconfirmed) > _MAX_UNCONFIRMED):
                    _confirm(unconfirmed.popleft())
                yield sent
                due = max(due, time.monotonic() - 0.25)
        while unconfirmed:
            _confirm(unconfirmed.popleft())
        yield sent
    except KafkaError as error:
        raise ReplayError(
            f"{where} did not take a record for {topic!r}, of {sent:,} sent: {error}"
        ) from error
    finally:
        with suppress(KafkaError):
            producer.close(timeout=1)


def _paced(
    table: Table, stages: Iterable[Stage], rate: float | None
) -> Iterator[tuple[float, bytes | None, bytes]]:
    """The seconds to leave after each record, its key and its value."""
    for stage in stages:
        gap = 1 / (rate * stage.speed) if rate else 0.0
        for key, value in encode(table, stage.events):
            yield gap, key, value


def _confirm(future: Any) -> None:
    if not future.succeeded():
        future.get(timeout=3 * _PATIENCE_SECONDS)
