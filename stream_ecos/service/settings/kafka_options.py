"""Which of the Kafka client's options `kafka.options` may set."""

import difflib
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FilePath, SecretStr, TypeAdapter, ValidationError

_Amount = Annotated[int, Field(ge=0, lt=2**31)]
_Version = Annotated[tuple[int, ...], BeforeValidator(lambda text: str(text).split("."))]


def _all(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


ALLOWED = {
    "api_version": _Version,
    "client_dns_lookup": Literal["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"],
    "compression_type": Literal["gzip", "snappy", "lz4", "zstd"],
    "proxy_url": SecretStr,
    "ssl_crlfile": FilePath,
    **_all(bool, "enable_incremental_fetch_sessions ssl_check_hostname"),
    **_all(str, "client_id client_rack group_instance_id ssl_ciphers"),
    **_all(_Amount, "batch_size linger_ms max_request_size receive_message_max_bytes"),
    **_all(_Amount, "fetch_max_bytes fetch_max_wait_ms fetch_min_bytes max_partition_fetch_bytes"),
    **_all(_Amount, "heartbeat_interval_ms max_poll_interval_ms max_poll_records"),
    **_all(_Amount, "connections_max_idle_ms metadata_max_age_ms request_timeout_ms"),
    **_all(_Amount, "reconnect_backoff_ms reconnect_backoff_max_ms retry_backoff_ms"),
}
_REFUSED = {
    **_all(
        "it could lose or reorder answers",
        "acks retries delivery_timeout_ms max_block_ms max_in_flight_requests_per_connection "
        "enable_idempotence transactional_id allow_auto_create_topics",
    ),
    **_all(
        "records might then not be learned exactly once",
        "enable_auto_commit auto_commit_interval_ms isolation_level check_crcs partition_assignment_strategy",
    ),
    **_all(
        "use kafka.username and kafka.password", "sasl_plain_username sasl_plain_password sasl_jaas_config"
    ),
    "auto_offset_reset": "use kafka.start",
    "bootstrap_servers": "use kafka.brokers",
    "group_id": "use kafka.group",
    "sasl_mechanism": "use kafka.sasl_mechanism",
    "security_protocol": "use kafka.security_protocol",
    "session_timeout_ms": "use kafka.session_timeout_seconds",
    "ssl_cafile": "use kafka.ca_file",
    "ssl_certfile": "use kafka.certificate_file",
    "ssl_keyfile": "use kafka.key_file",
    "ssl_password": "use kafka.key_password",
}


def read_options(given: dict[str, Any]) -> dict[str, Any]:
    """The options under kafka-python's names and in its types. No message quotes a value, which may be secret."""
    options = {}
    for written, value in given.items():
        name = written.replace(".", "_")
        if name in _REFUSED:
            raise ValueError(f"{written} cannot be set: {_REFUSED[name]}")
        if name not in ALLOWED:
            nearest = difflib.get_close_matches(name, ALLOWED, n=1, cutoff=0)[0]
            raise ValueError(f"{written} is not an option that can be set: did you mean {nearest}?")
        try:
            options[name] = TypeAdapter(ALLOWED[name]).validate_python(value)
        except ValidationError as error:
            raise ValueError(f"{written}: {error.errors()[0]['msg']}") from None
    return options
