"""Writing predictions and dead letters, and knowing how many the broker has confirmed."""

import logging
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from kafka import errors

from stream_ecos.service.kafka.clients import PRODUCER, Clients
from stream_ecos.service.kafka.errors import BrokerError, MissingRight
from stream_ecos.service.kafka.internals import BulkSender, Deliveries
from stream_ecos.service.kafka.snapshot import OutputTopic
from stream_ecos.service.reasons import Reason
from stream_ecos.service.stages import MAX_KEY_BYTES, Key, Message

log = logging.getLogger(__name__)
_MAX_UNCONFIRMED_BYTES = 32 * 2**20
_RUN_OVERHEAD_BYTES = 1000
_MESSAGE_OVERHEAD_BYTES = 300
_HEADROOM_BYTES = 2048
"""For a batch's framing and our headers."""
_MAX_DETAIL_BYTES = 1000


@dataclass(slots=True)
class _Run:
    """Answers for one partition, or one dead letter."""

    messages: list[Message]
    """The records that they are about."""
    values: list[bytes]
    rejection: tuple[Reason, str] | None = None
    counts_for: int = 1
    nbytes: int = 0
    """Of all that it keeps in memory."""
    deliveries: Deliveries = field(default_factory=dict)
    room: int = 0
    """The bytes of key and value that a dead letter was cut to, or else had."""


class Outbox:
    """The producer retries for as long as it takes. Its buffer has no limit, so the loop stops at `full`."""

    def __init__(self, clients: Clients, topics: Mapping[str, OutputTopic]) -> None:
        self.queued = 0
        self.confirmed = 0
        """The first so many of those queued are all on the broker."""
        self._topics = topics
        self._answers, self._dead_letters = clients.settings.outputs
        limits = [topics[name].max_bytes for name in clients.settings.outputs]
        self.max_answer_bytes, self._max_dead_bytes = (max(0, limit - _HEADROOM_BYTES) for limit in limits)
        self._unsent: deque[_Run] = deque()
        self._sent: deque[_Run] = deque()
        self._bytes = 0
        self._refused = False
        batch_size = min(PRODUCER["batch_size"], min(limits) // 2)
        config = {**PRODUCER, "batch_size": batch_size, "max_request_size": max(limits), "max_block_ms": 200}
        self._producer = clients.producer(**config)
        self._bulk = BulkSender(self._producer)

    @property
    def full(self) -> bool:
        return self._refused or self._bytes > _MAX_UNCONFIRMED_BYTES

    def answers(self, messages: list[Message], values: list[bytes]) -> None:
        """Queue each value as the answer to its message."""
        if len({message.partition for message in messages}) == 1:
            return self._queue(_Run(messages, values, counts_for=len(values)))
        runs: dict[int, tuple[list[Message], list[bytes]]] = defaultdict(lambda: ([], []))
        for message, value in zip(messages, values, strict=True):
            run = runs[message.partition % self._topics[self._answers].partitions]
            run[0].append(message)
            run[1].append(value)
        for some, answers in runs.values():
            self._queue(_Run(some, answers, counts_for=len(answers)))

    def dead_letter(self, message: Message, reason: Reason, detail: str) -> None:
        self._queue(_Run([message], [message.value or b""], (reason, detail)))

    def _queue(self, run: _Run) -> None:
        self._unsent.append(run)
        self.queued += run.counts_for

    def pump(self) -> None:
        """Hand the producer what is queued, and count what it has delivered. Raises if any was refused."""
        unsent, sent = self._unsent, self._sent
        while unsent and self._send(unsent[0]):
            sent.append(run := unsent.popleft())
            held = sum([len(message.value or b"") for message in run.messages]) + 2 * sum(
                map(len, run.values)
            )
            run.nbytes = _RUN_OVERHEAD_BYTES + _MESSAGE_OVERHEAD_BYTES * len(run.values) + held
            self._bytes += run.nbytes
        self._refused = bool(unsent)
        while sent and (sent[0].deliveries or self._send(sent[0])):
            run = sent[0]
            deliveries = run.deliveries.copy()  # the producer's thread adds to them if it splits a batch
            if not all(future.is_done for future in deliveries.values()) or deliveries != run.deliveries:
                break
            failures = [(at, future.exception) for at, future in deliveries.items() if future.failed()]
            if failures:
                retries = [self._after_failure(run, at, error) for at, error in failures]
                retries[-1].counts_for, retries[-1].nbytes = run.counts_for, run.nbytes
                sent.popleft()
                sent.extendleft(reversed(retries))
            else:
                self._bytes -= sent.popleft().nbytes
                self.confirmed += run.counts_for

    def _send(self, run: _Run) -> bool:
        """Returns False if the producer does not know the topic just now, as when a broker restarts."""
        name = self._dead_letters if run.rejection else self._answers
        topic, keys = self._topics[name], [message.key for message in run.messages]
        if topic.compacted:  # it takes no record without a key
            keys = [made_up_key(message) if message.key is None else message.key for message in run.messages]
        partition = run.messages[0].partition % topic.partitions
        try:
            if keys.count(None) == len(
                keys
            ):  # as in Kafka's own producer, they avoid a partition with no leader
                self._producer.partitions_for(name)
                if (led := self._bulk.led_partitions(name)) and partition not in led:
                    partition = led[partition % len(led)]
            if run.rejection:
                run.deliveries = {0: self._send_dead_letter(run, keys[0], partition)}
            else:
                run.deliveries = self._bulk.send((name, partition), keys, run.values)
        except (errors.KafkaTimeoutError, ValueError):
            return False
        except errors.KafkaError as error:
            raise _refusal(name, error) from error
        return True

    def _send_dead_letter(self, run: _Run, whole_key: Key, partition: int) -> object:
        assert run.rejection
        (message,), (whole,), (reason, detail) = run.messages, run.values, run.rejection
        key = whole_key and whole_key[: min(MAX_KEY_BYTES, self._max_dead_bytes)]
        value = whole[: self._max_dead_bytes - len(key or b"")]
        about = {
            "reason": reason,
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
        }
        if len(value) < len(whole) or key != whole_key:
            about["cut_from_bytes"] = len(whole) + len(message.key or b"")
        headers = [(name, str(text).encode()) for name, text in about.items()]
        headers.append(("detail", detail.encode("ascii", "backslashreplace")[:_MAX_DETAIL_BYTES]))
        run.room = len(value) + len(key or b"")
        return self._producer.send(self._dead_letters, value, key, headers, partition)

    def _after_failure(self, run: _Run, at: int, error: Exception) -> _Run:
        """What to send instead of a record that is too large for a topic whose limit we were not told."""
        name, message = self._dead_letters if run.rejection else self._answers, run.messages[at]
        too_large = isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError)
        if not too_large or (run.rejection and not run.room):
            raise _refusal(name, error)
        log.warning(
            "Topic %s refused a record as too large. Grant DESCRIBE_CONFIGS, so that its limit is known", name
        )
        if run.rejection:
            self._max_dead_bytes = min(self._max_dead_bytes, run.room // 2)
            return _Run([message], run.values, run.rejection, counts_for=0)
        self.max_answer_bytes = min(self.max_answer_bytes, len(run.values[at]) - 1)
        detail = f"the record was processed, but {name} refused this, its answer"
        return _Run([message], [run.values[at]], (Reason.TOO_LARGE, detail), counts_for=0)

    def close(self) -> None:
        self._producer.close(timeout=1)


def made_up_key(message: Message) -> bytes:
    return f"{message.topic}-{message.partition}-{message.offset}".encode()


def _refusal(topic: str, error: Exception) -> BrokerError:
    if isinstance(error, errors.TopicAuthorizationFailedError):
        return MissingRight("WRITE", f"topic {topic}")
    hint = ""
    if (
        isinstance(error, errors.InvalidRecordError | errors.CorruptRecordError)
        or type(error) is errors.KafkaError
    ):
        hint = ". A compacted topic takes no record without a key: grant DESCRIBE_CONFIGS, so that keys are made up"
    return BrokerError(f"cannot write to {topic}: {error}{hint}")
