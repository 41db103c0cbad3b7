"""Asking about topics, and creating the two that the daemon writes."""

import time
from contextlib import suppress

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import ConfigResource

from stream_ecos.service.kafka.clients import BrokerError
from stream_ecos.service.kafka.survey import Survey, Topic
from stream_ecos.service.settings import Settings, StateConflict

_MAX_MESSAGE_BYTES = 2**20
_TIMEOUT_MS = 3000
_MOST_MISSES = 3


class MissingTopic(BrokerError):
    """A topic does not exist, or not yet."""


class Topics:
    """Each call blocks, and raises one of kafka-python's retriable errors if the broker is away."""

    def __init__(self, settings: Settings, consumer: KafkaConsumer, admin: KafkaAdminClient | None) -> None:
        self._settings = settings
        self._consumer = consumer
        self._admin = admin
        self._misses = 0

    def describe(self, names: list[str]) -> dict[str, Topic]:
        if self._admin is None:
            self._consumer.end_offsets([TopicPartition(name, 0) for name in names], _TIMEOUT_MS)  # makes them
            return {name: Topic(None, len(self._consumer.partitions_for_topic(name))) for name in names}
        topics = {}
        for about in self._admin.describe_topics(names):
            error = errors.for_code(about["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                raise MissingTopic(f"topic {about['name']} does not exist")
            if error is errors.TopicAuthorizationFailedError:
                raise BrokerError(f"this user may not use topic {about['name']}: grant it access")
            if error is not errors.NoError:
                raise error(about["name"])
            topics[about["name"]] = Topic(about["topic_id"], len(about["partitions"]))
        return topics

    def survey(self) -> Survey:
        asked, topics = time.time(), self.describe(self._settings.kafka.inputs)
        if self._settings.model.per == "key" and len({topic.partitions for topic in topics.values()}) > 1:
            counts = " and ".join(f"{name} has {topic.partitions}" for name, topic in topics.items())
            raise StateConflict(f"with a model per key, both topics need as many partitions, but {counts}")
        partitions = [
            TopicPartition(name, n) for name, topic in topics.items() for n in range(topic.partitions)
        ]
        try:
            earliest = self._consumer.beginning_offsets(partitions, _TIMEOUT_MS)
            return Survey(asked, topics, earliest, self._consumer.end_offsets(partitions, _TIMEOUT_MS))
        except KeyError as error:  # kafka-python's answer when it knows no leader for one of them
            raise errors.LeaderNotAvailableError(str(error)) from None

    def watch(self, outputs: dict[str, int]) -> None:
        """Raise once an output topic has stayed gone or short of partitions: its messages would wait for ever."""
        try:
            if self._admin and any(
                t.partitions < outputs[name] for name, t in self.describe(list(outputs)).items()
            ):
                raise MissingTopic("an output topic has lost partitions")
            self._misses = 0
        except MissingTopic as error:
            self._misses += 1
            if self._misses >= _MOST_MISSES:
                raise BrokerError(
                    f"{error} now: start again, and the daemon goes on from its checkpoint"
                ) from None

    def ensure(self, name: str, partitions: int) -> tuple[int, int]:
        """Create the topic unless it exists. Returns its partitions and the largest message it takes."""
        try:
            topic = self.describe([name])[name]
        except MissingTopic:
            self._create(name, partitions)
            topic = self.describe([name])[name]
        limit = _MAX_MESSAGE_BYTES
        if self._admin is not None:
            with suppress(errors.AuthorizationError, KeyError):
                resource = ConfigResource("TOPIC", name, ["max.message.bytes"])
                configs = self._admin.describe_configs([resource], config_filter="all")
                limit = int(configs["topic"][name]["max.message.bytes"]["value"])
        return topic.partitions, limit

    def _create(self, name: str, partitions: int) -> None:
        assert self._admin is not None
        try:
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({name: {"num_partitions": partitions}})
        except (errors.AuthorizationError, errors.PolicyViolationError) as error:
            raise BrokerError(
                f"this user may not create topic {name} ({type(error).__name__}): create it, then start again"
            ) from None
        self._admin.wait_for_topics([name])
