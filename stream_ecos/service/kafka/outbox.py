"""Writing predictions and dead letters, and knowing how many the broker has confirmed."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from kafka import TopicPartition, errors

from stream_ecos.service.kafka.clients import PRODUCER, BrokerError, Clients
from stream_ecos.service.reasons import Reason
from stream_ecos.service.records.decoder import MAX_KEY_BYTES
from stream_ecos.service.settings import KafkaSettings
from stream_ecos.service.stages import Message

_MAX_UNCONFIRMED_BYTES = 32 * 2**20
_MESSAGE_OVERHEAD_BYTES = 1000
"""What kafka-python keeps for each message besides its bytes."""
_HEADROOM_BYTES = 2048
"""For a batch's framing and our headers."""
_MAX_DETAIL_BYTES = 1000
_Message = tuple[str, bytes, bytes | None, list[tuple[str, bytes]] | None, int]


class Outbox:
    """The producer retries for as long as it takes. Its buffer has no limit, so the loop stops at `full`."""

    def __init__(
        self, settings: KafkaSettings, clients: Clients, topics: Mapping[str, tuple[int, int]]
    ) -> None:
        self.queued = 0
        self.confirmed = 0
        """The first so many of those queued are all on the broker."""
        self._answers, self._dead_letters = settings.predictions, settings.dead_letters
        self._answer_partitions, answer_limit = topics[self._answers]
        self._dead_partitions, dead_limit = topics[self._dead_letters]
        self.max_answer_bytes = answer_limit - _HEADROOM_BYTES
        self._max_dead_bytes = dead_limit - _HEADROOM_BYTES
        self._unsent: deque[_Message] = deque()
        self._sent: deque[tuple[Any, int]] = deque()
        self._bytes = 0
        self._refused = False
        self._producer = clients.producer(
            max_block_ms=200,
            batch_size=min(PRODUCER["batch_size"], answer_limit // 2, dead_limit // 2),
            max_request_size=max(answer_limit, dead_limit),
        )

    @property
    def full(self) -> bool:
        return self._refused or self._bytes > _MAX_UNCONFIRMED_BYTES

    def answers(self, messages: list[Message], values: list[bytes]) -> None:
        topic, partitions = self._answers, self._answer_partitions
        self._unsent += [
            (topic, v, m.key, None, m.partition % partitions) for m, v in zip(messages, values, strict=True)
        ]
        self.queued += len(values)

    def dead_letter(self, source: Message, reason: Reason, detail: str) -> None:
        value, key = source.value or b"", source.key and source.key[:MAX_KEY_BYTES]
        about = {
            "reason": reason,
            "topic": source.topic,
            "partition": source.partition,
            "offset": source.offset,
        }
        room = max(0, self._max_dead_bytes - len(key or b""))
        if len(value) > room or key != source.key:
            about["cut_from_bytes"] = len(value) + len(source.key or b"")
        headers = [(name, str(text).encode()) for name, text in about.items()]
        headers.append(("detail", detail.encode("ascii", "backslashreplace")[:_MAX_DETAIL_BYTES]))
        partition = source.partition % self._dead_partitions
        self._unsent.append((self._dead_letters, value[:room], key, headers, partition))
        self.queued += 1

    def pump(self) -> None:
        """Hand the producer what is queued, and count what it has delivered. Raises if any was refused."""
        unsent, sent = self._unsent, self._sent
        checked: dict[int, TopicPartition] = {}
        now, stamp = time.monotonic(), round(time.time() * 1000)
        try:
            while unsent:
                topic, value, key, headers, partition = unsent[0]
                if headers is None and partition in checked:
                    # `send` spends a third of its time on checks that one answer has passed for all the rest.
                    future, full, new, _ = self._producer._accumulator.append(
                        checked[partition], stamp, key, value, [], now
                    )
                    if full or new:
                        self._producer._sender.wakeup()
                else:
                    future = self._producer.send(topic, value, key, headers, partition)
                    if headers is None and not future.is_done:
                        checked[partition] = TopicPartition(topic, partition)
                size = _MESSAGE_OVERHEAD_BYTES + len(value) + len(key or b"")
                sent.append((future, size))
                self._bytes += size
                unsent.popleft()
        except (errors.KafkaTimeoutError, ValueError):
            pass  # the producer does not know the topic just now, as when a broker restarts
        except errors.KafkaError as error:
            raise BrokerError(f"cannot write to {unsent[0][0]}: {error}") from error
        self._refused = bool(unsent)
        while sent and sent[0][0].is_done:
            future, size = sent.popleft()
            if future.exception is not None:
                raise BrokerError(
                    f"cannot write to {self._answers} or {self._dead_letters}: {future.exception}"
                )
            self._bytes -= size
            self.confirmed += 1

    def close(self) -> None:
        self._producer.close(timeout=1)
