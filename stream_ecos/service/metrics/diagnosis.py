"""The problems that show in the monitor's own figures, together with those that were reported to it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_ecos.service.metrics.alarms import DRIFT_SECONDS
from stream_ecos.service.metrics.health import FEWEST_RECORDS
from stream_ecos.service.metrics.keys import KeyCounts
from stream_ecos.service.metrics.problems import BLOCKING, Problem, ProblemKind

if TYPE_CHECKING:
    from stream_ecos.service.metrics.monitor import Monitor

MANY = 0.05
"""The share of records that are dead-lettered, or of keys that do badly, above which it is a problem."""
_NAMED_FIELDS = 5


def diagnose(monitor: "Monitor", keys: KeyCounts) -> tuple[Problem, ...]:
    """What is wrong now, the gravest first."""
    found = monitor.health.reported()
    if monitor.health.state == "connecting" and not found.keys() & BLOCKING.keys():
        found[ProblemKind.BROKER] = Problem(
            ProblemKind.BROKER,
            f"The daemon is not in touch with Kafka at {monitor.settings.kafka.brokers}.",
            "It keeps trying. If the broker is up, run `stream-ecos check` with the same settings.",
        )
    found |= {problem.kind: problem for problem in _evident(monitor, keys)}
    return tuple(found[kind] for kind in ProblemKind if kind in found)


def _evident(monitor: "Monitor", keys: KeyCounts) -> Iterator[Problem]:
    settings, health = monitor.settings, monitor.health
    if health.stall():
        yield Problem(
            ProblemKind.STALLED,
            f"The consume loop has not turned for {health.silent_seconds:.0f} seconds.",
            "Check that the state store answers, then restart the daemon. It resumes from its checkpoint.",
        )
    if health.state == "running" and monitor.levels["records_in_topic"] == 0 == monitor.records.total():
        yield Problem(
            ProblemKind.EMPTY_TOPIC,
            f"The topic {settings.kafka.topic} exists, but holds no records.",
            "Send records to it, or check that --topic and --brokers are those that your producer uses.",
        )
    records, dead = health.unusable()
    if dead.total() > MANY * max(records, FEWEST_RECORDS) or dead.total() == records > 0:
        reason = dead.most_common(1)[0][0]
        yield Problem(
            ProblemKind.DEAD_LETTERS,
            f"{dead.total():,} of the last {records:,} records could not be used. "
            f"The commonest reason is {reason}: {monitor.dead_letter_details[reason]}",
            "Fix the producer, or the setting that this names; `stream-ecos init` shows how the topic would be "
            f"read. The records are kept in the topic {settings.kafka.dead_letters}.",
            reason,
        )
    if monitor.per_key and keys.bad > MANY * keys.judged:
        yield Problem(
            ProblemKind.BAD_KEYS,
            f"{keys.bad:,} of the {keys.judged:,} keys that have enough rows to judge are doing badly.",
            "The table of keys, or GET /keys, lists the worst first. Look at the records of those keys.",
        )
    if drifts := monitor.alarms.recent_drifts():
        names = [*dict.fromkeys(drift.field or "the answers" for drift in reversed(drifts))]
        others = f" and at least {len(names) - _NAMED_FIELDS} more" if len(names) > _NAMED_FIELDS else ""
        yield Problem(
            ProblemKind.DRIFT,
            f"In the last {DRIFT_SECONDS // 60} minutes there has been drift in "
            f"{', '.join(names[:_NAMED_FIELDS])}{others}. {drifts[-1].detail}",
            "If the change is a fault upstream, mend it there. If it is real, the model follows it by itself.",
            drifts[-1].kind,
        )
