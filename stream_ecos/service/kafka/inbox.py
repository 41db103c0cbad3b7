"""Reading the partitions of the shards that this instance owns."""

import time
from collections.abc import Collection, Mapping

from kafka import TopicPartition, errors

from stream_ecos.service.kafka.clients import BrokerError, Clients
from stream_ecos.service.stages import Message

Partition = tuple[str, int]
_POLLS = {
    "topic": {"max_poll_records": 2500},
    "key": {
        "max_poll_records": 30_000,
        "max_partition_fetch_bytes": 16 * 2**20,
        "fetch_max_bytes": 16 * 2**20,
    },
}
"""A model learns several rows for little more than one, so a backlog of many keys is read in long stretches
of one partition."""


class OffsetsLost(BrokerError):
    """The broker no longer has the next record of some partitions."""

    def __init__(self, partitions: Collection[Partition]) -> None:
        super().__init__(f"offsets out of range in {sorted(partitions)}")
        self.partitions = partitions


class Inbox:
    """It has no group and no offsets of its own: it reads from where it is told."""

    def __init__(self, clients: Clients, per: str) -> None:
        self._consumer = clients.consumer(**_POLLS[per])
        self._paused: set[Partition] = set()
        self._reading = False
        self._held: dict[Partition, list[Message]] = {}
        self._failure: errors.KafkaError | None = None

    @property
    def holding(self) -> bool:
        """Whether `take` would return records at once."""
        return bool(self._held)

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        self.pause(())
        self._reading, self._held, self._failure = bool(offsets), {}, None
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def pause(self, partitions: Collection[Partition]) -> None:
        """Pause these, and resume all others. What has been read already still comes."""
        wanted = set(partitions)
        if wanted != self._paused:
            self._consumer.resume(*(TopicPartition(*partition) for partition in self._paused - wanted))
            self._consumer.pause(*(TopicPartition(*partition) for partition in wanted - self._paused))
            self._paused = wanted

    def take(self, seconds: float) -> dict[Partition, list[Message]]:
        """The next records of some partitions, or none after `seconds`."""
        if not self._reading:
            time.sleep(seconds)
        self.read_ahead(seconds)
        taken, self._held = self._held, {}
        if not taken and (error := self._failure):
            if isinstance(error, errors.OffsetOutOfRangeError):
                raise OffsetsLost(list(error.args[0])) from error
            if isinstance(error, errors.LogTruncationError):
                raise OffsetsLost(list(error.divergent_offsets)) from error
            raise BrokerError(f"cannot read the input: {error}") from error
        return taken

    def read_ahead(self, seconds: float = 0) -> None:
        """Poll, unless the last poll is still to be taken. A failure waits for `take`, until `read_from`."""
        if self._reading and not self._held and not self._failure:
            try:
                self._held = self._consumer.poll(seconds * 1000)
            except errors.KafkaError as error:
                self._failure = error

    def put_back(self, partition: Partition, sources: list[Message]) -> None:
        """Have the last of the records that were taken come again."""
        if sources:
            self._held[partition] = sources + self._held.get(partition, [])

    def position(self, partition: Partition) -> int | None:
        """The next offset, which is past the last record where transaction markers or gaps follow it."""
        if partition in self._held:
            return self._held[partition][0].offset
        return self._consumer.position(TopicPartition(*partition), timeout_ms=10)

    def close(self) -> None:
        self._consumer.close()
