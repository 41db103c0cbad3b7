"""The `labels` section of the daemon's settings."""

from pydantic import (
    Field,
)

from stream_ecos.service.settings.section import Section


class LabelSettings(Section):
    horizon_seconds: float = Field(
        default=7 * 86400, gt=0, description="How far apart, in record time, features and their label may be."
    )
    max_megabytes: float = Field(
        default=256,
        gt=0,
        description="Memory for what waits to be joined, over the topic. Shards have equal shares.",
    )
