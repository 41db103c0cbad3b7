"""The `kafka` section of the daemon's settings."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    FilePath,
    SecretStr,
    field_validator,
    model_validator,
)

from stream_ecos.service.settings.section import Section

_TOPIC = r"^[a-zA-Z0-9._-]{1,249}$"


class KafkaSettings(Section):
    brokers: str = Field(
        description="`HOST:PORT` of one or more brokers, with commas between. Flag: `--brokers`."
    )
    topic: str = Field(pattern=_TOPIC, description="The topic to learn from. Flag: `--topic`.")
    labels_topic: str | None = Field(
        default=None, pattern=_TOPIC, description="A second topic, of late labels."
    )
    predictions_topic: str | None = Field(
        default=None, pattern=_TOPIC, description="Where answers go; by default `TOPIC.predictions`."
    )
    dead_letters_topic: str | None = Field(
        default=None,
        pattern=_TOPIC,
        description="Where unusable records go; by default `TOPIC.dead-letters`.",
    )
    group: str | None = Field(
        default=None, description="The consumer group; by default `stream-ecos.TOPIC`. Flag: `--group`."
    )
    session_timeout_seconds: float = Field(
        default=8,
        ge=1,
        description="The silence after which an instance's partitions go to another. The broker must allow it.",
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        default="PLAINTEXT", description="As in Kafka's own clients."
    )
    ca_file: FilePath | None = Field(
        default=None, description="Authorities to trust (PEM); else the system's."
    )
    certificate_file: FilePath | None = Field(default=None, description="The client's certificate (PEM).")
    key_file: FilePath | None = Field(
        default=None, description="The client's private key (PEM), unless the certificate's file holds it."
    )
    key_password: SecretStr | None = Field(default=None, description="Unlocks the private key.")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        default="PLAIN", description="How to log in."
    )
    username: str | None = Field(default=None, description="The SASL user.")
    password: SecretStr | None = Field(default=None, description="The SASL password.")

    @field_validator("brokers")
    @classmethod
    def _are_addresses(cls, brokers: str) -> str:
        addresses = [address.strip() for address in brokers.split(",")]
        for address in addresses:
            parts = urlsplit(f"//{address}")
            if not parts.hostname or parts.path or parts.username or parts.port == 0:
                raise ValueError("expected HOST:PORT, such as localhost:9092")
        return ",".join(addresses)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        topics = [*self.inputs, self.predictions, self.dead_letters]
        if len(set(topics)) < len(topics):
            raise ValueError(f"each topic needs a name of its own, but they are {', '.join(topics)}")
        if {bool(self.username), bool(self.password)} != {self.security_protocol.startswith("SASL")}:
            raise ValueError("username and password go with security_protocol SASL_SSL or SASL_PLAINTEXT")
        if (self.ca_file or self.certificate_file) and not self.security_protocol.endswith("SSL"):
            raise ValueError("certificates need security_protocol SSL or SASL_SSL")
        return self

    @property
    def inputs(self) -> list[str]:
        return [self.topic, self.labels_topic] if self.labels_topic else [self.topic]

    @property
    def predictions(self) -> str:
        return self.predictions_topic or f"{self.topic}.predictions"

    @property
    def dead_letters(self) -> str:
        return self.dead_letters_topic or f"{self.topic}.dead-letters"

    @property
    def group_id(self) -> str:
        return self.group or f"stream-ecos.{self.topic}"
