"""Holding reading back while the Schema Registry cannot be used."""

import logging
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING

from stream_ecos.service.background import in_background
from stream_ecos.service.metrics.health import Health
from stream_ecos.service.metrics.problems import ProblemKind
from stream_ecos.service.records.documents import RegistryUnavailable

if TYPE_CHECKING:
    from stream_ecos.service.records.registry.client import Registry

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0


class RegistryGate:
    """It is shut until the registry first answers, and after each failure until it answers again."""

    def __init__(self, registry: "Registry | None", health: Health) -> None:
        self.failure: RegistryUnavailable | None = None
        self._registry, self._health = registry, health
        self._probe: Future[None] | None = None
        self._failed_at = 0.0
        if registry:
            health.report(ProblemKind.REGISTRY, "The Schema Registry has not answered yet.", "Wait a moment.")
            self._probe = in_background(registry.probe)

    def is_open(self) -> bool:
        """It never waits."""
        if self._probe and self._probe.done():
            probe, self._probe = self._probe, None
            try:
                probe.result()
            except RegistryUnavailable as failure:
                self.shut(failure)
            else:
                if self.failure:
                    log.info("The Schema Registry is back")
                self.failure = None
                self._health.clear(ProblemKind.REGISTRY)
        due = time.monotonic() - self._failed_at > _RETRY_SECONDS
        if self._registry and self.failure and due and not self._probe:
            self._probe = in_background(self._registry.probe)
        return not (self.failure or self._probe)

    def shut(self, failure: RegistryUnavailable) -> None:
        if str(failure) != str(self.failure):
            log.warning("Reading is paused. %s", failure)
        self.failure, self._failed_at = failure, time.monotonic()
        self._health.report(ProblemKind.REGISTRY, failure.cause, failure.cure)
