"""The `model` section of the daemon's settings."""

import json
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.learners.tasks import Task
from stream_ecos.service.settings.section import Location, Section


class ModelSettings(Section):
    name: str | None = Field(
        default=None,
        min_length=1,
        max_length=249,
        description="It goes into every answer as `model`. By default it is the group.",
    )
    per: Literal["topic", "key"] = Field(
        default="topic",
        description="One model for the `topic`, or [one for each Kafka `key`](daemon.md#a-model-per-key).",
    )
    learner: Literal[tuple(LEARNERS)] = Field(  # type: ignore[valid-type]
        default="secos", description="The [kind of model](daemon.md#learners)."
    )
    parameters: dict[str, Any] = Field(
        default={},
        description="[Arguments](river.md#parameters) for the learner's constructor, such as `max_nodes`. "
        "They override a base model's.",
    )
    base: Location | None = Field(
        default=None,
        description="The path or URL of a [saved model](daemon.md#base-models) that each new one starts from.",
    )
    max_keys: int = Field(default=100_000, gt=0, description="The most models in one partition.")
    idle_seconds: float | None = Field(
        default=None,
        gt=0,
        description="A key that has had no record for this long, in record time, "
        "[loses its model](daemon.md#idle-keys). By default keys are kept for ever.",
    )
    max_megabytes: float = Field(
        default=640, gt=0, description="Memory for one instance's models. Beyond it, idle ones leave memory."
    )

    @field_validator("parameters")
    @classmethod
    def _read_quoted_values(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        read = dict(parameters)
        for name, value in parameters.items():
            with suppress(TypeError, ValueError):
                read[name] = json.loads(value)
        return read

    @model_validator(mode="after")
    def _only_keys_expire(self) -> Self:
        if self.idle_seconds and self.per != "key":
            raise ValueError('idle_seconds goes with per = "key"')
        return self

    @property
    def task(self) -> Task:
        return LEARNERS[self.learner].task
