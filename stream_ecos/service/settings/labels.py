"""The `labels` section of the daemon's settings."""

from typing import Self

from pydantic import Field, model_validator

from stream_ecos.service.settings.label import Label
from stream_ecos.service.settings.section import Section

_CENTURY_SECONDS = 100 * 365 * 86400


class LabelSettings(Section):
    horizon_seconds: float = Field(
        default=7 * 86400, gt=0, description="How long, in record time, a row or a label waits for the other."
    )
    max_gigabytes: float = Field(
        default=8,
        gt=0,
        description="[Disk](labels.md#limits) for the rows and labels that wait, over the topic.",
    )
    max_megabytes: float = Field(
        default=1536, gt=0, description="Memory for the index of ids, over the topic. Each id takes 56 bytes."
    )
    default: Label | None = Field(
        default=None,
        description="The label of a row for which [none has come](labels.md#labels-only-for-positives) in time.",
    )
    wait_seconds: float | None = Field(
        default=None,
        gt=0,
        le=_CENTURY_SECONDS,
        description="With `labels.default`, how long after its time each row is learned.",
    )

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        if (self.default is None) != (self.wait_seconds is None):
            raise ValueError("labels.default and labels.wait_seconds go together: give both, or neither")
        return self
