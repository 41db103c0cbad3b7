"""kafka-python's clients, configured from the settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from stream_ecos.service.kafka.errors import BrokerError
from stream_ecos.service.kafka.faults import Faults
from stream_ecos.service.kafka.internals import NetClient, poll_messages
from stream_ecos.service.kafka.security import security_config
from stream_ecos.service.settings import KafkaSettings, SettingsError

CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "fetch_max_wait_ms": 100,
    "fetch_max_bytes": 8 * 2**20,
}
PRODUCER: dict[str, Any] = {
    "acks": "all",
    "enable_idempotence": False,
    "max_in_flight_requests_per_connection": 1,
    "delivery_timeout_ms": 2**62,
    "linger_ms": 5,
    "batch_size": 2**18,
}
_COMMON = {
    "client_id": "stream-ecos",
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 2000,
    # Azure's load balancers drop a connection after 240 idle seconds, without a word.
    "connections_max_idle_ms": 180_000,
    "metadata_max_age_ms": 180_000,
}


@dataclass(frozen=True)
class ClientOverrides:
    """kafka-python's keyword arguments, laid over ours. Without `admin`, topics must appear by themselves."""

    common: Mapping[str, Any] = field(default_factory=dict)
    consumer: Mapping[str, Any] = field(default_factory=dict)
    admin: bool = True


class Clients:
    """Each constructor blocks until a broker answers, for `timeout_ms` or for ever, or until that is hopeless.

    Unless `patient`, a broker that keeps hanging up is taken for hopeless too.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        overrides: ClientOverrides | None = None,
        timeout_ms: int | None = None,
        patient: bool = True,
    ) -> None:
        self.settings = settings
        self.faults = Faults(patient)
        self._overrides = overrides or ClientOverrides()
        self._connection = security_config(settings) | {
            "bootstrap_servers": settings.brokers.split(","),
            "bootstrap_timeout_ms": timeout_ms,
        }

    def consumer(self, headers: bool = False, **config: Any) -> KafkaConsumer:
        """Its polls return `Message`s or, with `headers`, the client's own slower records."""
        consumer = self._make(KafkaConsumer, CONSUMER | config, self._overrides.consumer)
        if not headers:
            poll_messages(consumer)
        return consumer

    def producer(self, create_topics: bool = False, **config: Any) -> KafkaProducer:
        return self._make(KafkaProducer, config, {}, create_topics)

    def admin(self) -> KafkaAdminClient | None:
        return (
            self._make(KafkaAdminClient, {"request_timeout_ms": 10_000}, {})
            if self._overrides.admin
            else None
        )

    def _make(
        self, client: Any, ours: Mapping[str, Any], overrides: Mapping[str, Any], create_topics: bool = False
    ) -> Any:
        """A deleted topic must not come back by our asking for it, so `create_topics` is the exception."""
        options = self.settings.client_options()
        if "group_id" not in ours:
            options.pop("group_instance_id", None)
        layers = {**_COMMON, **ours, **options, **self._connection, **self._overrides.common, **overrides}
        config = {name: value for name, value in layers.items() if name in client.DEFAULT_CONFIG}
        made: list[NetClient] = []

        def network(**config: Any) -> NetClient:
            made.append(NetClient(self.faults, create_topics or not self._overrides.admin, **config))
            return made[0]

        try:
            with self.explained():
                try:
                    return client(**config, kafka_client=network)
                except (errors.KafkaConfigurationError, ValueError) as error:
                    raise SettingsError(f"the client refused kafka.options: {error}") from None
        except Exception:
            for unused in made:
                unused.close()
            raise

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's errors into `BrokerError`s that name the cause."""
        try:
            yield
        except errors.KafkaError as error:
            if (
                isinstance(error, errors.BrokerResponseError)
                and not error.retriable
                and not self.faults.latest
            ):
                raise BrokerError(f"the broker refused: {error}") from error
            cause = self.faults.latest.cause if self.faults.latest else error
            raise BrokerError(f"cannot reach a Kafka broker at {self.settings.brokers}: {cause}") from error
