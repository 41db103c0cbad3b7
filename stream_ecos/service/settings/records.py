"""The `records` section of the daemon's settings."""

from typing import Literal

from pydantic import Field

from stream_ecos.service.settings.label import Label
from stream_ecos.service.settings.section import Section


class RecordSettings(Section):
    format: Literal["json", "msgpack"] = Field(
        default="json", description="The format of records, and of their answers."
    )
    root: str | None = Field(
        default=None,
        min_length=1,
        description="The dotted path to the object that holds the row in an [envelope](records.md#envelopes), "
        "such as `payload.after`.",
    )
    layout: Literal["nested", "flat"] | None = Field(
        default=None,
        description="`nested` finds the row in the field `features`. `flat` takes each field as a feature, but for "
        "the label, the id and the ignored ones. [By default](records.md#envelopes), records are nested.",
    )
    label_field: str = Field(default="label", description="The dotted path from the root to the label.")
    id_field: str = Field(default="id", description="The dotted path from the root to the id.")
    weight_field: str | None = Field(
        default=None,
        description="The dotted path from the root to the row's weight. By default it is `weight` in nested "
        "records, and flat ones have none.",
    )
    ignore: tuple[str, ...] = Field(default=(), description="Dotted paths of the fields to leave out.")
    kinds: dict[str, Literal["number", "category", "time", "text", "ignore"]] = Field(
        default={}, description="The kinds of fields, by name, where they should not be inferred."
    )
    late_label_when: dict[str, Label] = Field(
        default={},
        description="Dotted paths from the top of a record, each with the value that marks it as "
        "[a late label](records.md#telling-a-late-label-from-a-row).",
    )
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
