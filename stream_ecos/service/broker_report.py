"""Telling the page, the probes and the log what is wrong between us and Kafka."""

import logging
import time

from stream_ecos.service.kafka.membership import Assignment, Membership
from stream_ecos.service.kafka.outbox import Outbox
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.problems import ProblemKind

log = logging.getLogger(__name__)
_STUCK_SECONDS = 10.0
_CURES = {
    ProblemKind.MISSING_TOPIC: "Create the topic, or correct its name in the settings. The daemon waits for it.",
    ProblemKind.BROKER: "Check that the brokers are up, and kafka.brokers. The daemon keeps trying.",
    ProblemKind.OUTPUT: "Check that each partition of the output topics has a leader and enough replicas in sync.",
    ProblemKind.LEADERLESS: "Bring their brokers back. The other partitions are read meanwhile.",
}


class BrokerReport:
    def __init__(self, membership: Membership, monitor: Monitor) -> None:
        self._membership = membership
        self._monitor = monitor
        self._confirmed = 0, time.monotonic()
        self._shown: dict[ProblemKind, str] = {}
        monitor.health.clear(*_CURES)

    def update(self, outbox: Outbox | None = None) -> bool:
        """Returns whether the brokers both answer and confirm outputs."""
        membership, causes = self._membership, {}
        if missing := membership.missing:
            causes[ProblemKind.MISSING_TOPIC] = f"The broker answers, but {missing}."
        elif not membership.in_touch:
            if membership.fault or membership.snapshot:  # or else the first attempt is under way
                causes[ProblemKind.BROKER] = (
                    f"Out of touch with the broker: {membership.fault or 'no answer'}."
                )
        elif membership.snapshot and membership.snapshot.offline:
            causes[ProblemKind.LEADERLESS] = (
                f"The broker answers, but {membership.snapshot.describe_offline()}."
            )
        if outbox and self._is_stuck(outbox):
            causes[ProblemKind.OUTPUT] = "The broker is not confirming outputs."
        if causes != self._shown:
            self._show(causes)
        return membership.in_touch and ProblemKind.OUTPUT not in causes

    def _is_stuck(self, outbox: Outbox) -> bool:
        confirmed, now = outbox.confirmed, time.monotonic()
        if confirmed != self._confirmed[0] or confirmed == outbox.queued:
            self._confirmed = confirmed, now
        return now - self._confirmed[1] > _STUCK_SECONDS

    def _show(self, causes: dict[ProblemKind, str]) -> None:
        self._monitor.health.clear(*_CURES.keys() - causes.keys())
        for kind, cause in causes.items():
            self._monitor.health.report(kind, cause, _CURES[kind])
            if kind not in self._shown and isinstance(self._membership.standing, Assignment):
                log.warning("%s", cause)
                if kind is not ProblemKind.LEADERLESS:
                    self._monitor.error("produce" if kind is ProblemKind.OUTPUT else "broker")
        self._shown = causes
