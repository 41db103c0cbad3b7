"""Whether a partition still goes on from where we left it.

A log can be cut back and filled again, after an unclean election or a restore, so an offset alone proves nothing.
The last record that was read is fetched again and compared. The leader's epochs say where the logs part.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.protocol.consumer import FetchRequest, OffsetForLeaderEpochRequest
from kafka.record import MemoryRecords

from stream_ecos.service.kafka.errors import MissingRight
from stream_ecos.service.kafka.internals import ask, leadership, messages_in, refresh_leaders
from stream_ecos.service.kafka.topics import TIMEOUT_MS, UNANSWERED
from stream_ecos.service.stages import LastRecord, Partition

Position = tuple[int, LastRecord | None]
"""The next offset to read, and the last record that was read if that is known."""
_FETCH_BYTES = 4 * 2**20
_PARTITION_BYTES = 2**18
"""The first batch of a response comes whole, however large, so each round gets further."""


@dataclass(frozen=True)
class Gap:
    """Reading cannot go on at `offset`. The next best place is `resume`."""

    offset: int
    resume: int
    cause: str

    @property
    def way_out(self) -> str:
        return f"keep the model and read on from offset {self.resume}"


def find_gaps(
    consumer: KafkaConsumer, positions: Mapping[Partition, Position]
) -> dict[Partition, Gap | None]:
    """None for a partition that is sound. One whose leader does not answer just now is left out."""
    led: dict[int, dict[Partition, Position]] = defaultdict(dict)
    for partition, position in positions.items():
        if leader := leadership(consumer, partition):
            led[leader[0]][partition] = position
    found: dict[Partition, Gap | None] = {}
    for node, some in led.items():
        with suppress(*UNANSWERED, KeyError):  # the last is the client's answer when it knows no leader
            found |= _ask_leader(consumer, node, some)
    if len(found) < len(positions):
        refresh_leaders(consumer)
    return found


def _ask_leader(
    consumer: KafkaConsumer, node: int, positions: dict[Partition, Position]
) -> dict[Partition, Gap | None]:
    offsets = {partition: last.offset if last else offset for partition, (offset, last) in positions.items()}
    found: dict[Partition, Gap | None] = {}
    for partition, data in _fetch(consumer, node, offsets).items():
        (offset, last), now = positions[partition], None
        if last and not data.error_code:
            batch = MemoryRecords(data.records or b"").next_batch()
            if batch is None and data.high_watermark > last.offset:
                continue  # the response was full
            held = messages_in(batch, partition) if batch else ()
            now = next((LastRecord.of(message) for message in held if message.offset == last.offset), None)
        same = now == last or (now and last and (now.epoch, now.checksum) == (last.epoch, last.checksum))
        sound = same and not data.error_code
        found[partition] = (
            None if sound else _gap(consumer, node, TopicPartition(*partition), offset, last, now)
        )
    return found


def _gap(
    consumer: KafkaConsumer,
    node: int,
    partition: TopicPartition,
    offset: int,
    last: LastRecord | None,
    now: LastRecord | None,
) -> Gap | None:
    """The last record is not as it was. That may be no more than compaction or retention."""
    where = f"partition {partition.partition} of {partition.topic}"
    out_of_range = _fetch(consumer, node, {partition: offset})[partition].error_code
    earliest = consumer.beginning_offsets([partition], TIMEOUT_MS)[partition]
    parted = _end_of_epoch(consumer, node, partition, last.epoch) if last else None
    if last and parted is not None and parted <= last.offset:
        cause = (
            f"{where} was cut back to offset {parted}, and the model has learned up to offset {offset - 1}"
        )
        return Gap(offset, max(parted, earliest), cause)
    replaced = last and now and last.checksum != now.checksum
    if not replaced and not out_of_range:
        return None
    if offset < earliest:
        cause = f"offsets {offset} to {earliest - 1} of {where} were deleted before they were learned"
        return Gap(offset, earliest, cause)
    # The epochs were lost with the records, so the first record that is newer than the last one read must do.
    newer = None
    if last and last.timestamp >= 0:
        newer = consumer.offsets_for_times({partition: last.timestamp + 1}, TIMEOUT_MS)[partition]
    end = consumer.end_offsets([partition], TIMEOUT_MS)[partition]
    resume = min(last.offset if last else offset, newer.offset if newer else end)
    return Gap(
        offset, resume, f"{where} has lost records that the model has learned, up to offset {offset - 1}"
    )


def _fetch(consumer: KafkaConsumer, node: int, offsets: Mapping[Partition, int]) -> dict[Partition, Any]:
    """What each partition holds from its offset on, or that the offset is out of range. Others are left out."""
    wanted = defaultdict(list)
    for (topic, number), offset in offsets.items():
        entry = FetchRequest.FetchTopic.FetchPartition(
            partition=number, fetch_offset=offset, partition_max_bytes=_PARTITION_BYTES
        )
        wanted[topic].append(entry)
    topics = [FetchRequest.FetchTopic(topic=topic, partitions=entries) for topic, entries in wanted.items()]
    request = FetchRequest(max_wait_ms=0, min_bytes=0, max_bytes=_FETCH_BYTES, topics=topics, max_version=12)
    answers = {}
    for topic in ask(consumer, request, node, None).responses:
        for data in topic.partitions:
            error = errors.for_code(data.error_code)
            if error is errors.TopicAuthorizationFailedError:
                raise MissingRight("READ", f"topic {topic.topic}")
            if error in (errors.NoError, errors.OffsetOutOfRangeError):
                answers[topic.topic, data.partition_index] = data
            elif not error.retriable:
                raise error(topic.topic)
    return answers


def _end_of_epoch(consumer: KafkaConsumer, node: int, partition: TopicPartition, epoch: int) -> int | None:
    """The offset at which the leader's log leaves `epoch`, if it can say. Kafka answers clients from 2.3 on."""
    if epoch < 0:
        return None
    entry = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition(
        partition=partition.partition, current_leader_epoch=-1, leader_epoch=epoch
    )
    request = OffsetForLeaderEpochRequest(replica_id=-1, topics=[(partition.topic, [entry])], min_version=3)
    try:
        answer = ask(consumer, request, node, TIMEOUT_MS).topics[0].partitions[0]
    except errors.UnsupportedVersionError:
        return None
    if (error := errors.for_code(answer.error_code)).retriable:
        raise error(partition.topic)
    return answer.end_offset if error is errors.NoError and answer.end_offset >= 0 else None
