"""All the sections of the settings together."""

import zlib
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.service.settings.answers import AnswerSettings
from stream_ecos.service.settings.checkpoint import CheckpointSettings
from stream_ecos.service.settings.http import HttpSettings
from stream_ecos.service.settings.kafka import KafkaSettings
from stream_ecos.service.settings.labels import LabelSettings
from stream_ecos.service.settings.model import ModelSettings
from stream_ecos.service.settings.records import RecordSettings
from stream_ecos.service.settings.registry import RegistrySettings
from stream_ecos.service.settings.section import Section
from stream_ecos.tuning.settings import TuningSettings


class OptimiserSettings(TuningSettings):
    cpu_share: float = Field(
        default=0.5, gt=0, le=1, description="The share of the cores that the GA may use."
    )
    timeout_seconds: float = Field(
        default=300, gt=0, description="A run that takes longer is ended, and counted."
    )


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least severe lines that are written."
    )
    format: Literal["json", "text"] = Field(
        default="json", description="The format of the lines on standard error."
    )


class Settings(Section):
    kafka: KafkaSettings
    records: RecordSettings = RecordSettings()
    registry: RegistrySettings = RegistrySettings()
    answers: AnswerSettings = AnswerSettings()
    labels: LabelSettings = LabelSettings()
    model: ModelSettings = ModelSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

    @model_validator(mode="after")
    def _answers_suit_the_learner(self) -> Self:
        if unfit := self.answers.unfit_for(LEARNERS[self.model.learner].task):
            raise ValueError(
                f"{' and '.join(unfit)} cannot be used with model.learner {self.model.learner!r}"
            )
        return self

    @property
    def model_name(self) -> str:
        return self.model.name or self.kafka.group_id

    @property
    def writer_mark(self) -> str:
        """The predictions topic, and a checksum of the settings that say which model answers there."""
        model = self.model_dump_json(include={"model", "records", "labels", "answers"})
        return f"{self.kafka.predictions} {zlib.crc32(model.encode()):08x}"

    @property
    def model_parameters(self) -> dict[str, Any]:
        """All that the settings give to the learner's constructor."""
        return self.model.parameters | ({"kinds": dict(self.records.kinds)} if self.records.kinds else {})

    @property
    def may_be_flat(self) -> bool:
        """Whether a record without `features` is a flat row. Settings made for foreign records imply that it is."""
        records = self.records
        if records.layout is not None:
            return records.layout == "flat"
        return bool(records.root or self.registry.url or "." in records.label_field)

    def shown(self) -> dict[str, Any]:
        """The settings in force as plain data, with secrets masked."""
        shown = self.model_dump(mode="json")
        shown["kafka"].update(
            group=self.kafka.group_id,
            predictions_topic=self.kafka.predictions,
            dead_letters_topic=self.kafka.dead_letters,
        )
        return shown
