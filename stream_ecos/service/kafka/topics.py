"""Asking about topics, and creating the two that the daemon writes."""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import ConfigResource

from stream_ecos.service.kafka.errors import BrokerError, MissingRight, MissingTopic
from stream_ecos.service.kafka.snapshot import OutputTopic, Topic, TopicsSnapshot
from stream_ecos.service.settings import KafkaSettings
from stream_ecos.service.stages import Partition

log = logging.getLogger(__name__)
TIMEOUT_MS = 3000
UNANSWERED = (errors.RetriableError, errors.UnknownBrokerIdError)
"""What a call raises while a broker is away."""
_USUAL_MAX_BYTES = 1_048_588
_SAFE_MAX_BYTES = 1_045_000
"""Azure Event Hubs hangs up on a request of more than 1,046,528 bytes."""


class Topics:
    """Each call blocks, and raises one of `UNANSWERED` if no broker answers."""

    def __init__(
        self, settings: KafkaSettings, consumer: KafkaConsumer, admin: KafkaAdminClient | None
    ) -> None:
        self._settings = settings
        self._consumer = consumer
        self._admin = admin
        self._last = TopicsSnapshot(0, {}, {}, {})

    def describe(self, name: str) -> Topic:
        about = self._metadata(name)
        return Topic(about.get("topic_id"), len(about["partitions"]))

    def _metadata(self, name: str) -> dict[str, Any]:
        if self._admin is None:
            self._consumer.end_offsets([TopicPartition(name, 0)], TIMEOUT_MS)  # makes the topic
            numbers = self._consumer.partitions_for_topic(name)
            return {"partitions": [{"partition_index": number, "leader_id": 0} for number in numbers]}
        (about,) = self._admin.describe_topics([name])
        error = errors.for_code(about["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            raise MissingTopic(f"topic {name} does not exist")
        if error is errors.TopicAuthorizationFailedError:
            raise MissingRight("WRITE" if name in self._settings.outputs else "READ", f"topic {name}")
        if error is not errors.NoError:
            raise error(name)
        return about

    def snapshot(self, names: list[str]) -> TopicsSnapshot:
        """Each leader is asked by itself, so that one which is away hides nothing of the others."""
        asked, last, topics = time.time(), self._last, {}
        led: dict[int, list[TopicPartition]] = defaultdict(list)
        for name in names:
            about = self._metadata(name)
            topics[name] = Topic(about.get("topic_id"), len(about["partitions"]))
            for partition in about["partitions"]:
                led[partition["leader_id"]].append(TopicPartition(name, partition["partition_index"]))
        offline: set[Partition] = {partition for partitions in led.values() for partition in partitions}
        same = {p for p in offline if p[0] in last.topics and last.topics[p[0]].id == topics[p[0]].id}
        earliest = {p: last.earliest.get(p, 0) if p in same else 0 for p in offline}
        ends = {p: last.ends.get(p, 0) if p in same else 0 for p in offline}
        starts = {p: start for p, start in last.starts.items() if p in same}
        for partitions in (partitions for leader, partitions in led.items() if leader >= 0):
            with suppress(*UNANSWERED, KeyError):  # the last is the client's answer when it knows no leader
                earliest |= self._consumer.beginning_offsets(partitions, TIMEOUT_MS)
                ends |= self._consumer.end_offsets(partitions, TIMEOUT_MS)
                starts |= self._starts([p for p in partitions if p not in starts], ends)
                starts |= {p: max(starts[p], earliest[p]) for p in partitions}
                offline -= set(partitions)
        self._last = TopicsSnapshot(asked, topics, earliest, ends, starts, frozenset(offline))
        return self._last

    def _starts(self, partitions: list[TopicPartition], ends: dict[Partition, int]) -> dict[Partition, int]:
        start = self._settings.start
        if not isinstance(start, datetime):
            return {partition: ends[partition] if start == "latest" else 0 for partition in partitions}
        times = dict.fromkeys(partitions, max(0, round(start.timestamp() * 1000)))
        found = self._consumer.offsets_for_times(times, TIMEOUT_MS)
        return {p: min(found[p].offset, ends[p]) if found[p] else ends[p] for p in partitions}

    def ensure(self, name: str) -> OutputTopic:
        """Create an output topic unless it exists."""
        try:
            self.describe(name)
        except MissingTopic:
            self.create(name)
        partitions, config = self.describe(name).partitions, self.config(name)
        limit = int(config.get("max.message.bytes", _USUAL_MAX_BYTES))
        limit = limit if limit > _USUAL_MAX_BYTES else min(limit, _SAFE_MAX_BYTES)
        limit = min(limit, self._settings.options.get("max_request_size", limit))
        compacted = "compact" in config.get("cleanup.policy", "")
        if compacted and name == self._settings.dead_letters:
            log.warning("Topic %s is compacted, so it keeps only the last dead letter of each key", name)
        return OutputTopic(partitions, limit, compacted)

    def config(self, name: str) -> dict[str, str]:
        """The topic's size limit and clean-up policy: nothing if the broker cannot or may not tell."""
        if self._admin is not None:
            with suppress(errors.AuthorizationError, errors.UnsupportedVersionError):
                resource = ConfigResource("TOPIC", name, ["max.message.bytes", "cleanup.policy"])
                entries = self._admin.describe_configs([resource], config_filter="all")["topic"][name]
                return {key: entry["value"] for key, entry in entries.items() if entry["value"]}
        return {}

    def create(self, name: str, only_try: bool = False) -> None:
        """With the input's partitions, and the broker's own replication or else the input's."""
        assert self._admin is not None
        like = self._metadata(self._settings.topic)["partitions"]
        create, shape = self._admin.create_topics, {"num_partitions": len(like)}
        try:
            try:
                create({name: shape}, validate_only=only_try)
            except (errors.IncompatibleBrokerVersion, errors.InvalidReplicationFactorError):
                shape["replication_factor"] = len(like[0]["replica_nodes"])
                create({name: shape}, validate_only=only_try)
        except errors.TopicAlreadyExistsError:
            pass
        except errors.BrokerResponseError as error:
            if error.retriable:
                raise
            right = " or grant it CREATE there" if isinstance(error, errors.AuthorizationError) else ""
            raise BrokerError(
                f"this user may not create topic {name} ({type(error).__name__}): create it{right}, then start again"
            ) from None
        if not only_try:
            self._admin.wait_for_topics([name])

    def rights(self, name: str) -> set[str] | None:
        """What this user may do with the topic, existing or not. None if the broker does not say."""
        assert self._admin is not None
        (about,) = self._admin.describe_topics([name])
        if errors.for_code(about["error_code"]) is errors.TopicAuthorizationFailedError:
            return set()
        return set(about.get("authorized_operations") or ()) or None
