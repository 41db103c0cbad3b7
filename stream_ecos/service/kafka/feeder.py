"""Sending records to an input topic, for `replay`, `resend` and the demo."""

from collections import deque
from contextlib import suppress
from typing import Any, Self

from kafka.errors import KafkaError, KafkaTimeoutError

from stream_ecos.service.kafka.clients import ClientOverrides, Clients
from stream_ecos.service.kafka.errors import BrokerError, MissingTopic
from stream_ecos.service.settings import KafkaSettings

_MAX_UNCONFIRMED = 20_000
_PATIENCE_SECONDS = 10


class Feeder:
    """It writes to `settings.topic`, and leaves a `with` block only once the broker has confirmed all."""

    def __init__(self, settings: KafkaSettings, overrides: ClientOverrides | None = None) -> None:
        self.sent = 0
        self._settings = settings
        self._unconfirmed: deque[Any] = deque()
        self._producer = Clients(settings, overrides, 1000 * _PATIENCE_SECONDS).producer(
            create_topics=True,
            linger_ms=5,
            batch_size=2**18,
            max_block_ms=1000 * _PATIENCE_SECONDS,
            enable_idempotence=overrides is None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        try:
            if not error:
                self._confirm(0)
        finally:
            with suppress(KafkaError):
                self._producer.close(timeout=1)

    def send(self, key: bytes | None, value: bytes, partition: int | None = None) -> None:
        brokers, topic = self._settings.brokers, self._settings.topic
        try:
            # Only within a partition is order kept, so records without a key all go to the first.
            self._unconfirmed.append(
                self._producer.send(
                    topic, value, key, partition=(partition or 0) if key is None else partition
                )
            )
        except KafkaError as error:
            if isinstance(error, KafkaTimeoutError) and not self.sent:
                raise MissingTopic(
                    f"{brokers} has no topic {topic!r} and did not create it; create it first"
                ) from None
            raise self._refusal(error) from error
        self.sent += 1
        self._confirm(_MAX_UNCONFIRMED)

    def _confirm(self, most_left: int) -> None:
        futures = self._unconfirmed
        try:
            while futures and (futures[0].is_done or len(futures) > most_left):
                if not (future := futures.popleft()).succeeded():
                    future.get(timeout=3 * _PATIENCE_SECONDS)
        except KafkaError as error:
            raise self._refusal(error) from error

    def _refusal(self, error: KafkaError) -> BrokerError:
        brokers, topic = self._settings.brokers, self._settings.topic
        return BrokerError(f"{brokers} did not take a record for {topic!r}, of {self.sent:,} sent: {error}")
