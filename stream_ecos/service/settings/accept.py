"""The causes that stop the daemon unless its operator accepts them."""

import logging
from collections.abc import Collection
from enum import StrEnum

from stream_ecos.errors import StreamEcosError

log = logging.getLogger(__name__)


class StateConflict(StreamEcosError):
    """Going on would silently give a different model."""


class Accept(StrEnum):
    LOST_OFFSETS = "lost-offsets"
    NEW_TOPIC = "new-topic"
    MISSING_STATE = "missing-state"
    CHANGED_PARTITIONS = "changed-partitions"
    CHANGED_SETTINGS = "changed-settings"
    SHARED_OUTPUT = "shared-output"

    def demand(self, accepted: Collection["Accept"], cause: str, consequence: str) -> None:
        """Raise `StateConflict` unless this is among `accepted`."""
        if self not in accepted:
            raise StateConflict(f"{cause}. To {consequence}, start with --accept {self}")
        log.warning("%s. Accepted: going on to %s", cause, consequence, extra={"accepted": self.value})
