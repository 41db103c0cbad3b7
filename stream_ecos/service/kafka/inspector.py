"""Trying each right that the daemon needs, without using it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.protocol.consumer import HeartbeatRequest

from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.continuity import Gap, Position, find_gaps
from stream_ecos.service.kafka.errors import MissingRight, MissingTopic
from stream_ecos.service.kafka.internals import ask
from stream_ecos.service.kafka.snapshot import TopicsSnapshot
from stream_ecos.service.kafka.topics import TIMEOUT_MS, Topics
from stream_ecos.service.settings import KafkaSettings
from stream_ecos.service.stages import Partition

_CONNECT_MS = 4000


class Inspector:
    """Each method raises a `BrokerError` for what would stop the daemon. Most return what they found."""

    def __init__(self, clients: Clients, consumer: Any, admin: Any) -> None:
        self._settings = clients.settings
        self._explained = clients.explained
        self._consumer = consumer
        self._admin = admin
        self._topics = Topics(clients.settings, consumer, admin)

    def inputs(self) -> TopicsSnapshot:
        with self._explained():
            snapshot = self._topics.snapshot(self._settings.inputs)
        self.gaps({partition: (end, None) for partition, end in snapshot.ends.items()})  # a fetch needs READ
        return snapshot

    def gaps(self, positions: dict[Partition, Position]) -> list[Gap]:
        with self._explained():
            return [gap for gap in find_gaps(self._consumer, positions).values() if gap]

    def group(self) -> str:
        """A heartbeat from no member changes nothing, and the broker looks at the right before all else."""
        group = self._settings.group_id
        with self._explained():
            heartbeat = HeartbeatRequest(group_id=group, generation_id=-1, member_id="")
            error = errors.for_code(ask(self._admin, heartbeat, None, TIMEOUT_MS).error_code)
        if error is errors.GroupAuthorizationFailedError:
            raise MissingRight("READ", f"group {group}")
        return f"group {group} may be joined"

    def has_committed(self) -> bool:
        """Whether the group has read the inputs before."""
        with suppress(errors.KafkaError):  # as on a new cluster, which has no coordinator yet
            offsets = self._admin.list_group_offsets(self._settings.group_id)[self._settings.group_id]
            return any(partition.topic in self._settings.inputs for partition in offsets)
        return False

    def output(self, name: str) -> str:
        with self._explained():
            rights = self._topics.rights(name)
            if rights is not None and "WRITE" not in rights:
                raise MissingRight("WRITE", f"topic {name}")
            untold = "; this broker does not say whether it may be written" if rights is None else ""
            try:
                self._topics.describe(name)
            except MissingTopic:
                with suppress(MissingTopic):  # of the input, which has a finding of its own
                    self._topics.create(name, only_try=True)
                return f"topic {name} will be created{untold}"
            config = self._topics.config(name)
        if not config:
            return (
                f"topic {name} exists, but its size limit is unknown without DESCRIBE_CONFIGS on it{untold}"
            )
        compacted = "compact" in config.get("cleanup.policy", "")
        return f"topic {name} exists{', and keeps only the last record of each key' * compacted}{untold}"


@contextmanager
def inspecting(settings: KafkaSettings) -> Iterator[Inspector]:
    clients = Clients(settings, timeout_ms=_CONNECT_MS)
    with closing(clients.consumer()) as consumer, closing(clients.admin()) as admin:  # type: ignore[type-var]
        yield Inspector(clients, consumer, admin)
