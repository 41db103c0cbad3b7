"""The daemon's settings, and how they are gathered from flags, the environment and a file."""

from stream_ecos.service.settings.accept import Accept, Refusal
from stream_ecos.service.settings.loading import SettingsError, load_settings
from stream_ecos.service.settings.sections import (
    CheckpointSettings,
    KafkaSettings,
    LabelSettings,
    LogSettings,
    ModelSettings,
    OptimiserSettings,
    RecordSettings,
    Settings,
)

__all__ = [
    "Accept",
    "CheckpointSettings",
    "KafkaSettings",
    "LabelSettings",
    "LogSettings",
    "ModelSettings",
    "OptimiserSettings",
    "RecordSettings",
    "Refusal",
    "Settings",
    "SettingsError",
    "load_settings",
]
