"""The `records` section of the daemon's settings."""

from typing import Literal

from pydantic import (
    Field,
)

from stream_ecos.service.settings.section import Section


class RecordSettings(Section):
    format: Literal["json", "msgpack"] = Field(
        default="json", description="The format of records, and of their answers."
    )
    layout: Literal["nested", "flat"] = Field(
        default="nested",
        description="`flat` takes each field as a feature, but for the label, id and ignored ones.",
    )
    label_field: str = Field(default="label", description="The field that holds the label.")
    id_field: str = Field(default="id", description="The field that holds the id.")
    ignore: tuple[str, ...] = Field(default=(), description="Fields and named features to leave out.")
    vector_length: int | None = Field(
        default=None, gt=0, description="The length of unnamed vectors. Else the first records settle it."
    )
    label_type: Literal["text", "number", "boolean"] | None = Field(
        default=None, description="The type of labels. Else the first records settle it."
    )
    max_bytes: int = Field(default=16 * 2**20, gt=0, description="The largest record.")
    max_batch_rows: int = Field(default=100_000, gt=0, description="The most rows in one record.")
    max_features: int = Field(default=4096, gt=0, description="The most features in one model.")
    max_classes: int = Field(default=2048, gt=0, description="The most classes in one model.")
