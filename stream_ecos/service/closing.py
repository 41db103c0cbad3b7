"""The end of a run: what it did and did not learn, and whether it was of any use."""

from collections import Counter
from typing import Any

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.metrics.monitor import Monitor

_USED = ("learned", "predicted", "joined", "waiting")
_UNUSED = ("dead_letter", "duplicate")


class NothingUsable(StreamEcosError):
    """Records were read, and all of them went to the dead letters."""


def closing_totals(monitor: Monitor, labels: LabelAccount) -> dict[str, Any]:
    status = monitor.status()
    return {
        "records": dict(+monitor.records),
        "learned": status.learned,
        "accuracy": status.overall_accuracy,
        "dead_letters": dict(+monitor.dead_letter_reasons),
        "unjoined": dict(+monitor.unjoined_reasons),
        "waiting": dict(+Counter(rows=labels.waiting_rows, labels=labels.early_labels)),
    }


def demand_use(monitor: Monitor) -> None:
    unused = sum(monitor.records[outcome] for outcome in _UNUSED)
    if unused and not any(monitor.records[outcome] for outcome in _USED):
        ((reason, _),) = monitor.dead_letter_reasons.most_common(1)
        raise NothingUsable(
            f"none of the {unused:,} records that were read could be used. The commonest reason is {reason}: "
            f"{monitor.dead_letter_details[reason]}. They are in the topic {monitor.settings.kafka.dead_letters}"
        )
