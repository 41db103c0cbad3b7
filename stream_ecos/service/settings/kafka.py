"""The `kafka` section of the daemon's settings."""

import os
import re
from datetime import UTC, datetime
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    FilePath,
    SecretStr,
    TypeAdapter,
    field_validator,
    model_validator,
)

from stream_ecos.service.settings.kafka_options import read_options
from stream_ecos.service.settings.section import Location, Section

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
    start: Literal["earliest", "latest"] | datetime = Field(
        default="earliest",
        description="Where a new state [begins](kafka.md#where-reading-begins): `earliest`, `latest` or a time, "
        "such as `2030-01-31T08:00Z`.",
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
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = Field(
        default="PLAIN", description="How to [log in](kafka.md#logging-in)."
    )
    username: str | None = Field(default=None, description="The SASL user, or OAuth's client id.")
    password: SecretStr | None = Field(
        default=None, description="The SASL password, or OAuth's client secret."
    )
    oauth_token_url: Location | None = Field(default=None, description="Where `OAUTHBEARER` gets its tokens.")
    oauth_scope: str | None = Field(default=None, description="The scope to ask for.")
    oauth_extensions: dict[str, str] = Field(default={}, description="SASL extensions to send with a token.")
    aws_region: str | None = Field(
        default=None,
        description="For `AWS_MSK_IAM`. By default, the one in the brokers' names, or `AWS_REGION`.",
    )
    options: dict[str, Any] = Field(
        default={}, description="[Options](kafka.md#client-options) of the Kafka client."
    )

    @model_validator(mode="before")
    @classmethod
    def _find_region(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("sasl_mechanism") != "AWS_MSK_IAM" or given.get("aws_region"):
            return given
        named = re.search(r"\.([a-z0-9-]+)\.amazonaws\.com", str(given.get("brokers")))
        region = named[1] if named else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return given | {"aws_region": region}

    @field_validator("start", mode="before")
    @classmethod
    def _is_a_start(cls, start: Any) -> Any:
        if start in ("earliest", "latest"):
            return start
        try:
            time = TypeAdapter(datetime).validate_python(start)
        except ValueError:
            raise ValueError("expected earliest, latest or a time, such as 2030-01-31T08:00Z") from None
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    @field_validator("oauth_token_url")
    @classmethod
    def _is_private(cls, url: str | None) -> str | None:
        if url and not re.match(r"https://[^/]|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url):
            raise ValueError("expected an https URL, since the client secret is sent to it")
        return url

    @field_validator("options")
    @classmethod
    def _are_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        return read_options(options)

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
        topics = [*self.inputs, *self.outputs]
        if len(set(topics)) < len(topics):
            raise ValueError(f"each topic needs a name of its own, but they are {', '.join(topics)}")
        sasl, mechanism = self.security_protocol.startswith("SASL"), self.sasl_mechanism
        if mechanism in ("OAUTHBEARER", "AWS_MSK_IAM") and not sasl:
            raise ValueError(f"{mechanism} goes with security_protocol SASL_SSL or SASL_PLAINTEXT")
        if (mechanism == "OAUTHBEARER") != bool(self.oauth_token_url):
            raise ValueError("oauth_token_url and sasl_mechanism OAUTHBEARER go together")
        if mechanism == "AWS_MSK_IAM":
            if self.username or self.password or not self.aws_region:
                raise ValueError("AWS_MSK_IAM needs aws_region, and takes no username or password")
        elif {bool(self.username), bool(self.password)} != {sasl}:
            raise ValueError("username and password go with security_protocol SASL_SSL or SASL_PLAINTEXT")
        if (self.ca_file or self.certificate_file) and not self.security_protocol.endswith("SSL"):
            raise ValueError("certificates need security_protocol SSL or SASL_SSL")
        return self

    @property
    def inputs(self) -> list[str]:
        return [self.topic, self.labels_topic] if self.labels_topic else [self.topic]

    @property
    def outputs(self) -> list[str]:
        return [self.predictions, self.dead_letters]

    @property
    def predictions(self) -> str:
        return self.predictions_topic or f"{self.topic}.predictions"

    @property
    def dead_letters(self) -> str:
        return self.dead_letters_topic or f"{self.topic}.dead-letters"

    @property
    def group_id(self) -> str:
        return self.group or f"stream-ecos.{self.topic}"

    def client_options(self) -> dict[str, Any]:
        """`options`, with secrets unmasked."""
        return {
            name: value.get_secret_value() if isinstance(value, SecretStr) else value
            for name, value in self.options.items()
        }
