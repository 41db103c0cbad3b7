"""This instance's place in the consumer group, kept by a thread and a consumer that read no records.

So a long batch or a slow restore cannot lose a group join, and no question to the broker blocks the loop.
"""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from stream_ecos.service.kafka.assignor import ShardAssignor
from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.errors import BrokerError, MissingRight, MissingTopic
from stream_ecos.service.kafka.faults import LOGIN_ERRORS
from stream_ecos.service.kafka.internals import insist_on_rejoin
from stream_ecos.service.kafka.snapshot import OutputTopic, TopicsSnapshot
from stream_ecos.service.kafka.topics import UNANSWERED, Topics
from stream_ecos.service.settings import Settings, StateConflict

log = logging.getLogger(__name__)
_SNAPSHOT_EVERY_SECONDS = 1.0
_CONTACT_SECONDS = 6.0
_TIMEOUT_MS = 2000
_MOST_MISSES = 3


@dataclass(frozen=True, eq=False)
class Assignment:
    shards: frozenset[int | None]
    committed: frozenset[tuple[str, int]]
    """The assigned partitions that the group already has an offset for."""


@dataclass(frozen=True, eq=False)
class Rebalance:
    """The group waits for `released`, for a while, so that the next owner finds a fresh checkpoint."""

    evicted: bool
    released: threading.Event = field(default_factory=threading.Event)


def demand_equal_partitions(snapshot: TopicsSnapshot, settings: Settings) -> None:
    if settings.model.per == "key" and len({topic.partitions for topic in snapshot.topics.values()}) > 1:
        counts = " and ".join(f"{name} has {topic.partitions}" for name, topic in snapshot.topics.items())
        raise StateConflict(f"with a model per key, both topics need as many partitions, but {counts}")


class Membership(ConsumerRebalanceListener):
    """`serve` has its own thread. The loop reads `standing`, `snapshot` and `outputs`, each swapped whole."""

    def __init__(self, settings: Settings, clients: Clients, wait_for_topics: bool) -> None:
        self.standing: Assignment | Rebalance = Rebalance(evicted=True)
        self.snapshot: TopicsSnapshot | None = None
        self.outputs: dict[str, OutputTopic] = {}
        self.missing: str | None = None
        """Says which input topic the broker has answered that it lacks."""
        self._settings = settings
        self._mark = settings.writer_mark
        self._clients = clients
        self._wait_for_topics = wait_for_topics
        self._assignor = ShardAssignor(settings.kafka.topic, settings.model.per)
        self._assigned: set[TopicPartition] | None = None
        self._commits: dict[TopicPartition, OffsetAndMetadata] = {}
        self._commits_lock = threading.Lock()
        self._contact = self._asked = -float("inf")
        self._misses = 0
        self._rejoin = threading.Event()
        self._leave = threading.Event()

    @property
    def fault(self) -> str | None:
        """Why the latest connection failed, unless one has been made since."""
        latest = self._clients.faults.latest
        return latest.cause if latest else None

    @property
    def in_touch(self) -> bool:
        return time.monotonic() - self._contact < _CONTACT_SECONDS

    def commit(self, offsets: Mapping[tuple[str, int], int]) -> None:
        """For lag tools, and as proof that state exists. Reading always resumes from the checkpoint."""
        with self._commits_lock:
            self._commits |= {
                TopicPartition(*p): OffsetAndMetadata(at, self._mark, -1) for p, at in offsets.items()
            }

    def rejoin(self) -> None:
        """Have the group say anew what this instance owns."""
        self._rejoin.set()

    def leave(self) -> None:
        self._leave.set()
        if isinstance(standing := self.standing, Rebalance):
            standing.released.set()

    def serve(self) -> None:
        kafka = self._settings.kafka
        self._consumer = self._clients.consumer(
            group_id=kafka.group_id,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=round(kafka.session_timeout_seconds * 1000),
            heartbeat_interval_ms=min(500, round(kafka.session_timeout_seconds * 200)),
            metadata_max_age_ms=30_000,
        )
        with closing(self._consumer), self._clients.admin() or nullcontext() as admin:
            self._topics = Topics(kafka, self._consumer, admin)
            while not self._leave.is_set():
                self._try_step()
            self._send_commits()

    def _try_step(self) -> None:
        self._clients.faults.raise_if_hopeless()
        try:
            self._step()
        except MissingTopic as error:
            if not self._wait_for_topics:
                raise
            if str(error) != self.missing:
                log.warning("Waiting: %s", error)
            self.missing = str(error)
            self._leave.wait(0.5)
        except (*UNANSWERED, *LOGIN_ERRORS) as error:
            self.missing = None
            if not self._clients.faults.latest:
                log.warning("Waiting for the broker: %s", error)
            self._leave.wait(0.5)
        except errors.GroupAuthorizationFailedError:
            raise MissingRight("READ", f"group {self._settings.kafka.group_id}") from None
        except errors.TopicAuthorizationFailedError:
            raise MissingRight("READ", f"topic {' or '.join(self._settings.kafka.inputs)}") from None
        except errors.InconsistentGroupProtocolError:
            raise BrokerError(
                f"group {self._settings.kafka.group_id} has members with another model.per, or that are not "
                "stream-ecos: stop them, or give another --group"
            ) from None
        except errors.InvalidSessionTimeoutError:
            raise BrokerError(
                "kafka.session_timeout_seconds must lie between the broker's group.min.session.timeout.ms and "
                "group.max.session.timeout.ms"
            ) from None
        except errors.KafkaError as error:
            raise BrokerError(f"the broker refused: {error}") from error

    def _step(self) -> None:
        kafka = self._settings.kafka
        if not self.outputs:
            for name in kafka.inputs:
                self._topics.describe(name)
            # The snapshot comes after this, so that the first join has the metadata and is the only one.
            self._consumer.subscribe(kafka.inputs, listener=self)
            self._take_snapshot()
            self.outputs = {name: self._topics.ensure(name) for name in kafka.outputs}
        if self._rejoin.is_set():
            self._rejoin.clear()
            self.on_partitions_lost(set())
            self._consumer.unsubscribe()
            self._consumer.subscribe(kafka.inputs, listener=self)
        # kafka-python throws away a join that ends between two polls, so nothing else is done during one.
        self._consumer.poll(200 if isinstance(self.standing, Rebalance) else 50)
        if (assigned := self._assigned) is not None and isinstance(self.standing, Rebalance):
            committed = [
                p for p in assigned if self._consumer.committed(p, timeout_ms=_TIMEOUT_MS) is not None
            ]
            self._take_snapshot()
            per_key = self._settings.model.per == "key"
            shards = frozenset(shard if per_key else None for shard in self._assignor.held)
            self.standing = Assignment(shards, frozenset(committed))
        if isinstance(self.standing, Assignment):
            self._send_commits()
            if time.monotonic() - self._asked >= _SNAPSHOT_EVERY_SECONDS:
                self._take_snapshot()
                self._check_outputs()

    def _take_snapshot(self) -> None:
        self._asked = time.monotonic()
        snapshot = self._topics.snapshot(self._settings.kafka.inputs)
        demand_equal_partitions(snapshot, self._settings)
        self.snapshot, self.missing, self._contact = snapshot, None, time.monotonic()

    def _check_outputs(self) -> None:
        """Raise once an output topic has stayed gone or short of partitions: its records would wait for ever."""
        try:
            for name, topic in self.outputs.items():
                if self._topics.describe(name).partitions < topic.partitions:
                    raise MissingTopic(f"topic {name} has fewer partitions")
            self._misses = 0
        except MissingTopic as error:
            self._misses += 1
            if self._misses >= _MOST_MISSES:
                raise BrokerError(
                    f"{error} now: start again, and the daemon goes on from its checkpoint"
                ) from None

    def _send_commits(self) -> None:
        with self._commits_lock:
            offsets, self._commits = self._commits, {}
        try:
            if offsets:
                self._consumer.commit(offsets, timeout_ms=_TIMEOUT_MS)
        except (errors.RetriableError, errors.CommitFailedError, errors.RebalanceInProgressError) as error:
            log.debug("The group's offsets are not committed yet: %s", error)
            with self._commits_lock:
                self._commits = offsets | self._commits

    # kafka-python calls the rest on its own thread, while ours is inside `poll` or `close`.

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)
        with self._commits_lock:
            self._commits = {}
        self._assigned = assigned

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._assigned = None
        insist_on_rejoin(self._consumer)
        if isinstance(self.standing, Assignment):
            self.standing = rebalance = Rebalance(evicted=False)
            if not self._leave.is_set():
                rebalance.released.wait(self._settings.kafka.session_timeout_seconds / 2)

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        self._assigned, self._assignor.held = None, []
        self.standing = Rebalance(evicted=True)
