"""Reading the dead letters."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import Any, NamedTuple

from kafka import TopicPartition

from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.outbox import made_up_key
from stream_ecos.service.kafka.topics import TIMEOUT_MS, Topics
from stream_ecos.service.stages import Message


class DeadLetter(NamedTuple):
    place: str
    """The id and partition of the dead letters' topic."""
    offset: int
    reason: str
    original: Message
    whole: bool
    """False if the record was cut to fit the topic."""


def read_dead_letters(clients: Clients) -> Iterator[DeadLetter]:
    """All that the topic holds now. Records that the daemon did not write there are passed over."""
    name = clients.settings.dead_letters
    with (
        clients.explained(),
        closing(clients.consumer(headers=True, auto_offset_reset="earliest")) as consumer,
        clients.admin() or nullcontext() as admin,
    ):
        snapshot = Topics(clients.settings, consumer, admin).snapshot([name])
        for partition, end in snapshot.ends.items():
            consumer.assign([current := TopicPartition(*partition)])
            consumer.seek(current, snapshot.earliest[partition])
            while consumer.position(current, TIMEOUT_MS) < end:
                for record in consumer.poll(100, 10_000).get(current, ()):
                    if record.offset < end and (letter := _opened(record, snapshot.topics[name].id)):
                        yield letter


def _opened(record: Any, topic_id: str | None) -> DeadLetter | None:
    about = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
    try:
        original = Message(
            about["topic"], int(about["partition"]), int(about["offset"]), -1, record.key, record.value
        )
        if original.key == made_up_key(original):
            original.key = None
        whole = "cut_from_bytes" not in about
        return DeadLetter(f"{topic_id}:{record.partition}", record.offset, about["reason"], original, whole)
    except (KeyError, ValueError):
        return None
