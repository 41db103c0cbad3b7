"""Every setting, with its default and meaning."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    field_validator,
    model_validator,
)

from stream_ecos.service.watch.settings import HttpSettings
from stream_ecos.tuning.settings import TuningSettings

_TOPIC = r"^[a-zA-Z0-9._-]{1,249}$"


def _without_password(location: str) -> str:
    if re.search(r"://[^/:]*:[^/]*@", location):
        raise ValueError("a password in the URL would reach the logs: give it in the environment")
    return location


_Location = Annotated[str, AfterValidator(_without_password)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class KafkaSettings(_Section):
    brokers: str = Field(description="HOST:PORT of one or more brokers, with commas between.")
    topic: str = Field(pattern=_TOPIC, description="The topic to learn from.")
    labels_topic: str | None = Field(
        default=None, pattern=_TOPIC, description="A second topic, of late labels."
    )
    predictions_topic: str | None = Field(
        default=None, pattern=_TOPIC, description="By default `TOPIC.predictions`."
    )
    dead_letters_topic: str | None = Field(
        default=None, pattern=_TOPIC, description="By default `TOPIC.dead-letters`."
    )
    group: str | None = Field(default=None, description="The consumer group; by default `stream-ecos.TOPIC`.")
    session_timeout_seconds: float = Field(
        default=8, ge=1, description="The silence after which an instance's partitions go to another."
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        default="PLAINTEXT", description="As in Kafka's own clients."
    )
    ca_file: FilePath | None = Field(
        default=None, description="Authorities to trust (PEM); else the system's."
    )
    certificate_file: FilePath | None = Field(default=None, description="The client's certificate (PEM).")
    key_file: FilePath | None = Field(default=None, description="The client's private key (PEM).")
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


class RecordSettings(_Section):
    format: Literal["json", "msgpack"] = Field(
        default="json", description="Of records, and of their answers."
    )
    layout: Literal["nested", "flat"] = Field(
        default="nested",
        description="`flat` takes each field as a feature, but for the label, id and ignored ones.",
    )
    label_field: str = Field(default="label", description="The field that holds the label.")
    id_field: str = Field(default="id", description="The field that holds the id.")
    ignore: tuple[str, ...] = Field(default=(), description="Fields and named features to leave out.")
    vector_length: int | None = Field(default=None, gt=0, description="Else the first records settle it.")
    label_type: Literal["text", "number", "boolean"] | None = Field(
        default=None, description="Else the first records settle it."
    )
    max_bytes: int = Field(default=16 * 2**20, gt=0, description="The largest record.")
    max_batch_rows: int = Field(default=100_000, gt=0, description="The most rows in one record.")
    max_features: int = Field(default=4096, gt=0, description="The most features in one model.")
    max_classes: int = Field(default=2048, gt=0, description="The most classes in one model.")


class LabelSettings(_Section):
    horizon_seconds: float = Field(
        default=7 * 86400, gt=0, description="How far apart, in record time, features and their label may be."
    )
    max_megabytes: float = Field(
        default=256, gt=0, description="Memory for what waits to be joined, over the topic."
    )


class ModelSettings(_Section):
    per: Literal["topic", "key"] = Field(default="topic", description="One model, or one for each Kafka key.")
    learner: Literal["secos", "secos-paper", "secos-regressor", "ga-rbf"] = Field(
        default="secos", description="The kind of model."
    )
    parameters: dict[str, Any] = Field(
        default={}, description="For the learner's constructor, such as `max_nodes`."
    )
    base: _Location | None = Field(
        default=None, description="A saved model (path or URL) that each new one starts from."
    )
    max_keys: int = Field(default=100_000, gt=0, description="The most models in one partition.")
    max_megabytes: float = Field(default=350, gt=0, description="Beyond this, idle models leave memory.")

    @field_validator("parameters")
    @classmethod
    def _read_quoted_values(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        read = dict(parameters)
        for name, value in parameters.items():
            with suppress(TypeError, ValueError):
                read[name] = json.loads(value)
        return read

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.base and self.parameters:
            raise ValueError("a base model brings its own parameters: give base or parameters, not both")
        return self

    @property
    def regression(self) -> bool:
        return self.learner == "secos-regressor"


class CheckpointSettings(_Section):
    state: _Location = Field(
        default="stream-ecos-state", min_length=1, description="A directory, or an fsspec URL."
    )
    every_seconds: float = Field(
        default=10, gt=0, description="The time between checkpoints, if anything changed."
    )
    keep: int = Field(default=3, ge=2, description="How many of the newest generations to keep.")
    keep_hourly: int = Field(
        default=6, ge=0, description="How many hours to keep one generation from, besides."
    )


class OptimiserSettings(TuningSettings):
    cpu_share: float = Field(
        default=0.5, gt=0, le=1, description="The share of the cores that the GA may use."
    )
    timeout_seconds: float = Field(
        default=300, gt=0, description="A run that takes longer is ended, and counted."
    )


class LogSettings(_Section):
    level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least that shows."
    )
    format: Literal["json", "text"] = Field(default="json", description="Of the lines on standard error.")


class Settings(_Section):
    kafka: KafkaSettings
    records: RecordSettings = RecordSettings()
    labels: LabelSettings = LabelSettings()
    model: ModelSettings = ModelSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

    def shown(self) -> dict[str, Any]:
        """The settings in force as plain data, with secrets masked."""
        shown = self.model_dump(mode="json")
        shown["kafka"].update(
            group=self.kafka.group_id,
            predictions_topic=self.kafka.predictions,
            dead_letters_topic=self.kafka.dead_letters,
        )
        return shown
