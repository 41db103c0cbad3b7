"""Reading the partitions of the shards that this instance owns."""

import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from typing import Any

from kafka import TopicPartition, errors

from stream_ecos.service.background import in_background
from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.continuity import Gap, Position, find_gaps
from stream_ecos.service.kafka.errors import BrokerError, MissingRight
from stream_ecos.service.kafka.internals import discard_fetched, leadership, readable_ends
from stream_ecos.service.stages import LastRecord, Message, Partition

_POLLS: dict[str, dict[str, Any]] = {
    "topic": {"max_poll_records": 2500, "max_partition_fetch_bytes": 4 * 2**20},
    "key": {"max_poll_records": 15_000, "max_partition_fetch_bytes": 6 * 2**20},
}
"""A model learns several rows for little more than one, so a backlog of many keys is read in long stretches
of one partition."""
_RETRY_SECONDS = 0.1


class OffsetsLost(BrokerError):
    """Some partitions do not go on from where they were left."""

    def __init__(self, gaps: Mapping[Partition, Gap]) -> None:
        super().__init__("; ".join(gap.cause for gap in gaps.values()))
        self.gaps = gaps


class Inbox:
    """It has no group and no offsets of its own: it reads from where it is told.

    A partition is read only once its leader has shown that it goes on from there. That is asked again whenever
    the log may have changed under us: after a change of leader or of epoch, and after a lost connection.
    """

    def __init__(self, clients: Clients, per: str) -> None:
        self._consumer = clients.consumer(**_POLLS[per])
        self._ends = readable_ends(self._consumer)
        self._paused: set[Partition] = set()
        self._positions: dict[Partition, Position] = {}
        """After what has been polled."""
        self._trusted: dict[Partition, object] = {}
        """The leadership under which each position was found sound."""
        self._checking: tuple[Future[dict[Partition, Gap | None]], dict[Partition, object]] | None = None
        self._check_at = 0.0

    @property
    def checked(self) -> bool:
        """Whether every partition is known to go on from where it was left."""
        return len(self._trusted) == len(self._positions)

    def read_from(
        self, offsets: Mapping[Partition, int], last: Mapping[Partition, LastRecord] | None = None
    ) -> None:
        self._positions = {p: (offset, last.get(p) if last else None) for p, offset in offsets.items()}
        self._paused, self._trusted, self._checking = set(), {}, None
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition in offsets:
            self._doubt(partition)

    def pause(self, partitions: Collection[Partition]) -> None:
        """Pause these, and resume all others."""
        wanted = set(partitions)
        if wanted != self._paused:
            self._consumer.resume(*(TopicPartition(*p) for p in self._paused - wanted if p in self._trusted))
            self._consumer.pause(*(TopicPartition(*partition) for partition in wanted - self._paused))
            self._paused = wanted

    def take(self, seconds: float) -> dict[Partition, list[Message]]:
        """The next records of some partitions, or none after `seconds`."""
        try:
            self._check()
            if self._trusted:
                return self._poll(seconds if self.checked else min(seconds, 0.01))
            if self._checking:
                wait([self._checking[0]], seconds)
            else:
                time.sleep(seconds)
        except errors.OffsetOutOfRangeError as error:
            for partition in error.args[0]:
                self._doubt(partition)
        except errors.TopicAuthorizationFailedError as error:
            raise MissingRight("READ", f"topic {min(error.args[0])}") from None
        except errors.KafkaError as error:
            raise BrokerError(f"cannot read the input: {error}") from error
        return {}

    def _poll(self, seconds: float) -> dict[Partition, list[Message]]:
        polled = self._consumer.poll(seconds * 1000)
        for partition, trusted in list(self._trusted.items()):
            if leadership(self._consumer, partition) != trusted:
                self._doubt(partition)
                polled.pop(partition, None)
            elif messages := polled.get(partition):
                self._positions[partition] = messages[-1].offset + 1, LastRecord.of(messages[-1])
        return polled

    def _doubt(self, partition: Partition) -> None:
        self._trusted.pop(partition, None)
        self._consumer.pause(TopicPartition(*partition))
        self._consumer.seek(TopicPartition(*partition), self._positions[partition][0])

    def _check(self) -> None:
        """Take in the last check of the doubted partitions, and begin the next."""
        if self._checking and self._checking[0].done():
            (checking, leaders), self._checking = self._checking, None
            found = checking.result()
            if gaps := {partition: gap for partition, gap in found.items() if gap}:
                raise OffsetsLost(gaps)
            sound = {partition: leaders[partition] for partition in found if leaders[partition]}
            self._trusted |= sound
            for partition in sound:
                discard_fetched(self._consumer, partition)
            self._consumer.resume(*(TopicPartition(*p) for p in sound if p not in self._paused))
            self._check_at = 0 if sound else time.monotonic() + _RETRY_SECONDS
        if not self._checking and not self.checked and time.monotonic() >= self._check_at:
            doubted = {p: position for p, position in self._positions.items() if p not in self._trusted}
            leaders = {partition: leadership(self._consumer, partition) for partition in doubted}
            self._checking = in_background(find_gaps, self._consumer, doubted), leaders

    def position(self, partition: Partition) -> int:
        """The next offset, which is past the last record where transaction markers or gaps follow it."""
        offset = self._consumer.position(TopicPartition(*partition), timeout_ms=10)
        self._positions[partition] = offset, self._positions[partition][1]
        return offset

    def behind(self, partition: Partition) -> bool:
        """Whether the latest fetch left committed records of it unread, or there has been no fetch yet."""
        if partition not in self._trusted or partition not in self._ends:
            return True
        end = self._ends[partition]
        return self._positions[partition][0] < end and self.position(partition) < end

    def close(self) -> None:
        self._consumer.close()
