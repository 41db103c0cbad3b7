"""The `checkpoint` section of the daemon's settings."""

from pydantic import (
    Field,
)

from stream_ecos.service.settings.section import Location, Section


class CheckpointSettings(Section):
    state: Location = Field(
        default="stream-ecos-state",
        min_length=1,
        description="A directory, or an [fsspec URL](daemon.md#shared-state). Flag: `--state`.",
    )
    every_seconds: float = Field(
        default=10, gt=0, description="The time between checkpoints, if anything changed."
    )
    keep: int = Field(default=3, ge=2, description="How many of the newest generations to keep. At least 2.")
    keep_hourly: int = Field(
        default=6, ge=0, description="How many hours to keep one generation from, besides."
    )
