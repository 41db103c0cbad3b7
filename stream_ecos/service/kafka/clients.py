"""kafka-python's clients, configured from the settings."""

import logging
import ssl
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.cluster import ClusterMetadata
from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError

from stream_ecos.errors import StreamEcosError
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


class BrokerError(StreamEcosError):
    """The broker refused something that the daemon cannot do without."""


@dataclass(frozen=True)
class ClientOverrides:
    """kafka-python's keyword arguments, laid over ours. Without `admin`, topics must appear by themselves."""

    common: Mapping[str, Any] = field(default_factory=dict)
    consumer: Mapping[str, Any] = field(default_factory=dict)
    producer: Mapping[str, Any] = field(default_factory=dict)
    admin: bool = True


def connection(settings: KafkaSettings) -> dict[str, Any]:
    """The keyword arguments that take any of kafka-python's clients to the brokers."""
    config: dict[str, Any] = {
        "bootstrap_servers": settings.brokers.split(","),
        "security_protocol": settings.security_protocol,
    }
    if settings.security_protocol.endswith("SSL"):
        config["ssl_context"] = _tls(settings)
    if settings.password:
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.username
        config["sasl_plain_password"] = settings.password.get_secret_value()
    return config


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.certificate_file:
            password = settings.key_password.get_secret_value() if settings.key_password else ""
            context.load_cert_chain(settings.certificate_file, settings.key_file, password)
    except OSError as error:
        raise SettingsError(
            f"cannot use kafka.ca_file, certificate_file, key_file or key_password: {error}"
        ) from None
    return context


class Clients:
    """Each constructor blocks until a broker answers: for ever, backing off, unless `timeout_ms` is given."""

    def __init__(
        self, settings: KafkaSettings, overrides: ClientOverrides, timeout_ms: int | None = None
    ) -> None:
        self._overrides = overrides
        self._common = connection(settings) | {
            "client_id": "stream-ecos",
            "bootstrap_timeout_ms": timeout_ms,
            "reconnect_backoff_max_ms": 2000,
            **overrides.common,
        }
        self._data = {"metrics_enabled": False}

    def consumer(self, **config: Any) -> KafkaConsumer:
        consumer = KafkaConsumer(
            **self._common | self._data | CONSUMER | config | dict(self._overrides.consumer)
        )
        self._restrain(consumer._cluster)
        return consumer

    def producer(self, **config: Any) -> KafkaProducer:
        producer = KafkaProducer(
            **self._common | self._data | PRODUCER | config | dict(self._overrides.producer)
        )
        self._restrain(producer._metadata)
        return producer

    def _restrain(self, cluster: ClusterMetadata) -> None:
        """A deleted topic must not come back by our asking for it. The clients drop this keyword argument."""
        cluster.config["allow_auto_create_topics"] = not self._overrides.admin

    def admin(self) -> KafkaAdminClient | None:
        return KafkaAdminClient(**self._common, request_timeout_ms=10_000) if self._overrides.admin else None


@contextmanager
def connection_failures() -> Iterator[list[Exception]]:
    """A list of the last three reasons why a connection failed, newest first. kafka-python only logs them."""
    latest: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        causes = [cause for cause in record.args or () if isinstance(cause, Exception)]
        if causes and str(record.msg).startswith(("Connection failed", "Bootstrap connection")):
            latest[:] = [causes[0], *(other for other in latest if other is not causes[0])][:3]
        return True

    logger = logging.getLogger("kafka.net.manager")
    logger.addFilter(note)
    try:
        yield latest
    finally:
        logger.removeFilter(note)


def check_login(failures: list[Exception]) -> None:
    """kafka-python loses a refusal that arrives with the hang-up, so three hang-ups in mid-login count too."""
    refused = any(isinstance(failure, SaslAuthenticationFailedError) for failure in failures)
    if refused or sum(map(_hung_up_in_login, failures)) == 3:
        raise BrokerError(f"the broker refused kafka.username, password or sasl_mechanism: {failures[0]}")


def _hung_up_in_login(error: Exception) -> bool:
    functions = (frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, KafkaConnectionError) and "_sasl_authenticate" in functions
