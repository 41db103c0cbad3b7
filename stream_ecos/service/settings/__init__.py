"""The daemon's settings, and how they are gathered from flags, the environment and a file."""

from stream_ecos.service.settings.accept import Accept, StateConflict
from stream_ecos.service.settings.answers import AnswerSettings
from stream_ecos.service.settings.checkpoint import CheckpointSettings
from stream_ecos.service.settings.kafka import KafkaSettings
from stream_ecos.service.settings.labels import LabelSettings
from stream_ecos.service.settings.loading import SettingsError, load_settings
from stream_ecos.service.settings.model import ModelSettings
from stream_ecos.service.settings.records import RecordSettings
from stream_ecos.service.settings.registry import RegistrySettings
from stream_ecos.service.settings.sections import LogSettings, OptimiserSettings, Settings

__all__ = [
    "Accept",
    "AnswerSettings",
    "CheckpointSettings",
    "KafkaSettings",
    "LabelSettings",
    "LogSettings",
    "ModelSettings",
    "OptimiserSettings",
    "RecordSettings",
    "RegistrySettings",
    "Settings",
    "SettingsError",
    "StateConflict",
    "load_settings",
]
