"""Reading the partitions of the shards that this instance owns."""

import time
from collections.abc import Collection, Mapping

from kafka import KafkaConsumer, TopicPartition, errors

from stream_ecos.service.clients import BrokerError
from stream_ecos.service.records.record import Source

Partition = tuple[str, int]


class OffsetsLost(BrokerError):
    """The broker no longer has the next record of some partitions."""

    def __init__(self, partitions: Collection[Partition]) -> None:
        super().__init__(f"offsets out of range in {sorted(partitions)}")
        self.partitions = partitions


class Inbox:
    """It has no group and no offsets of its own: it reads from where it is told."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer = consumer
        self._paused: set[Partition] = set()
        self._reading = False

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        self.pause(())
        self._reading = bool(offsets)
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def pause(self, partitions: Collection[Partition]) -> None:
        """Pause these, and resume all others."""
        wanted = set(partitions)
        if wanted != self._paused:
            self._consumer.resume(*(TopicPartition(*partition) for partition in self._paused - wanted))
            self._consumer.pause(*(TopicPartition(*partition) for partition in wanted - self._paused))
            self._paused = wanted

    def poll(self, seconds: float, max_records: int) -> dict[Partition, list[Source]]:
        if not self._reading:
            time.sleep(seconds)
            return {}
        try:
            return self._consumer.poll(seconds * 1000, max_records)
        except errors.OffsetOutOfRangeError as error:
            raise OffsetsLost(list(error.args[0])) from error
        except errors.LogTruncationError as error:
            raise OffsetsLost(list(error.divergent_offsets)) from error
        except errors.KafkaError as error:
            raise BrokerError(f"cannot read the input: {error}") from error

    def position(self, partition: Partition) -> int | None:
        """The next offset, which is past the last record where transaction markers or gaps follow it."""
        return self._consumer.position(TopicPartition(*partition), timeout_ms=10)

    def close(self) -> None:
        self._consumer.close()
