"""Reading a shard's partitions in time order, with each record's time checked."""

import heapq
import logging
import math
import time
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable
from itertools import repeat
from operator import attrgetter, itemgetter

import numpy as np

from stream_ecos.service.stages import Message, Partition

log = logging.getLogger(__name__)
NO_TIME = -1
LOOKAHEAD = 5
"""How many of the records that follow one have a say in its time."""
_MAX_SKEW_MS = 86_400_000
_LEAP_MS = 1000
_PATIENCE_SECONDS = 30.0
_ENOUGH_RECORDS = 1000
_ENOUGH_BYTES = 2**20
_MAX_TAKEN_BYTES = 16 * 2**20
_offset, _timestamp, _value = attrgetter("offset"), attrgetter("timestamp"), attrgetter("value")
_partition = attrgetter("topic", "partition")


def checked_times(stamps: np.ndarray, now: int) -> np.ndarray:
    """The time of each of a partition's consecutive records, or NO_TIME for one that must go by its neighbours.

    A stamp that is negative, or more than a day ahead of the clock, is no time. Any other in the future is now.
    A record that is ahead of most of the next few takes their time.
    """
    times = np.where((stamps < 0) | (stamps > now + _MAX_SKEW_MS), NO_TIME, np.minimum(stamps, now))
    dated = times != NO_TIME
    padded = np.append(np.where(dated, times, now), [now] * LOOKAHEAD)
    if not (padded[:-1] > padded[1:] + _LEAP_MS / LOOKAHEAD).any():
        return times
    following = np.sort(np.lib.stride_tricks.sliding_window_view(padded[1:], LOOKAHEAD), axis=1)
    voters = np.lib.stride_tricks.sliding_window_view(np.append(dated[1:], [False] * LOOKAHEAD), LOOKAHEAD)
    usual = following[np.arange(len(times)), voters.sum(axis=1) // 2]
    return np.where(times > usual + _LEAP_MS, usual, times)


class _Queue:
    """One partition's records that have been fetched but not taken."""

    def __init__(self) -> None:
        self.checked: list[Message] = []
        self.unchecked: list[Message] = []
        """The last few, while more are known to follow."""
        self.nbytes = 0
        self.awaited_since = math.inf

    def check(self, complete: bool) -> None:
        messages = self.unchecked
        count = len(messages) if complete else len(messages) - LOOKAHEAD
        if count <= 0:
            return
        stamps = np.fromiter(map(_timestamp, messages), np.int64, len(messages))
        times = checked_times(stamps, math.ceil(time.time() * 1000))[:count]
        for i in np.flatnonzero(times != stamps[:count]).tolist():
            if times[i] == NO_TIME:
                _warn_of_stamp(messages[i])
            messages[i] = Message.of(messages[i])
            messages[i].timestamp = int(times[i])
        self.checked += messages[:count]
        self.unchecked = messages[count:]


class Backlog:
    """Merges partitions by always taking the earliest of their next records.

    The order depends only on what the partitions hold, so a restart goes on as an unbroken run would. A record with
    no time goes as soon as it is next in its partition. Ties go by offset, so partitions without times take turns.
    """

    def __init__(self, partitions: Iterable[Partition], labels_topic: str | None) -> None:
        in_order = sorted(partitions, key=lambda partition: (partition[0] == labels_topic, partition))
        self._queues = {partition: _Queue() for partition in in_order}
        self.whole = True
        """Whether the last records taken were merged with every partition that has more."""

    @property
    def ready(self) -> bool:
        """Whether records are here that may need no more to be fetched."""
        return any(queue.checked for queue in self._queues.values())

    @property
    def full(self) -> list[Partition]:
        """The partitions of which no more should be fetched for now."""
        return [
            partition
            for partition, queue in self._queues.items()
            if len(queue.checked) >= _ENOUGH_RECORDS or (queue.checked and queue.nbytes >= _ENOUGH_BYTES)
        ]

    def holds(self, partition: Partition) -> bool:
        queue = self._queues[partition]
        return bool(queue.checked or queue.unchecked)

    def add(self, partition: Partition, messages: list[Message]) -> None:
        queue = self._queues[partition]
        queue.unchecked += messages
        queue.nbytes += _size(messages)
        queue.awaited_since = math.inf

    def peek(self, behind: Callable[[Partition], bool], offline: Container[Partition] = ()) -> list[Message]:
        """The next records, as far as their order is certain. `behind` says whether a partition has more to fetch."""
        now, awaited, self.whole = time.monotonic(), [], True
        for partition, queue in self._queues.items():
            more = behind(partition)
            missed = more and (partition in offline or now - queue.awaited_since > _PATIENCE_SECONDS)
            queue.check(complete=missed or not more)
            if missed:
                self.whole = False
            elif more:
                awaited.append(queue)
            if not more or queue.checked:
                queue.awaited_since = math.inf if not missed else queue.awaited_since
            else:
                queue.awaited_since = min(queue.awaited_since, now)
        ready = [queue for queue in self._queues.values() if queue.checked]
        if not ready or any(not queue.checked for queue in awaited):
            return []
        if len(ready) == 1:
            return ready[0].checked[:]
        lasts = {id(queue.checked[-1]) for queue in awaited}
        merged, size = [], 0
        for message in map(itemgetter(3), heapq.merge(*map(_keyed, ready, range(len(ready))))):
            merged.append(message)
            size += len(message.value or b"")
            if id(message) in lasts or size > _MAX_TAKEN_BYTES:
                break
        return merged

    def remove(self, messages: list[Message]) -> dict[Partition, Message]:
        """Forget the first of the records that `peek` gave. Returns the last of each of their partitions."""
        lasts = dict(zip(map(_partition, messages), messages, strict=True))
        for partition in lasts.keys() & self._queues.keys():
            queue = self._queues[partition]
            count = bisect_right(queue.checked, lasts[partition].offset, key=_offset)
            queue.nbytes -= _size(queue.checked[:count])
            del queue.checked[:count]
        return lasts


def _keyed(queue: _Queue, rank: int) -> Iterable[tuple[int, int, int, Message]]:
    messages = queue.checked
    return zip(map(_timestamp, messages), map(_offset, messages), repeat(rank), messages)


def _size(messages: list[Message]) -> int:
    return sum(map(len, filter(None, map(_value, messages))))


def _warn_of_stamp(message: Message) -> None:
    log.warning(
        "A record's timestamp, %d, is not a time in milliseconds up to now: it goes by its neighbours' times",
        message.timestamp,
        extra={"topic": message.topic, "partition": message.partition, "offset": message.offset},
    )
