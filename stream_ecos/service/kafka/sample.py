"""A look at a topic's newest records, which leaves no trace on the broker."""

import time
from contextlib import closing, nullcontext

from kafka import TopicPartition, errors

from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.errors import MissingRight
from stream_ecos.service.kafka.topics import Topics
from stream_ecos.service.settings import KafkaSettings
from stream_ecos.service.stages import Message

_CONNECT_MS = 5000
_READ_SECONDS = 10


def sample_topic(settings: KafkaSettings, count: int = 1000, topic: str | None = None) -> list[Message]:
    """About `count` committed records in time order, from the end of each partition. It joins no group."""
    topic = topic or settings.topic
    clients = Clients(settings, timeout_ms=_CONNECT_MS)
    with (
        clients.explained(),
        closing(clients.consumer(auto_offset_reset="earliest")) as consumer,
        clients.admin() or nullcontext() as admin,
    ):
        snapshot = Topics(settings, consumer, admin).snapshot([topic])
        held = {TopicPartition(*p): end - snapshot.earliest[p] for p, end in snapshot.ends.items()}
        unread = sorted((partition for partition in held if held[partition]), key=held.__getitem__)
        consumer.assign(unread)
        for rank, partition in enumerate(unread):  # what a short partition lacks, the longer ones give
            share = min(held[partition], -(-count // (len(unread) - rank)))
            consumer.seek(partition, snapshot.ends[partition] - share)
            count -= share
        found: list[Message] = []
        deadline = time.monotonic() + _READ_SECONDS
        while unread and time.monotonic() < deadline:
            try:
                polled = consumer.poll(100, 10_000)
            except errors.TopicAuthorizationFailedError:
                raise MissingRight("READ", f"topic {topic}") from None
            found += (m for p, messages in polled.items() for m in messages if m.offset < snapshot.ends[p])
            unread = [p for p in unread if consumer.position(p, _CONNECT_MS) < snapshot.ends[p]]
    return sorted(found, key=lambda message: message.timestamp)
