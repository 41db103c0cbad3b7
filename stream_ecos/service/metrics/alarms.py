"""What needs no labels: the rows that a detector flags, and drift in the fields and the answers."""

import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stream_ecos.service.metrics.text import key_query, key_text, short_name
from stream_ecos.service.stages import Key

DRIFT_KINDS = ("values", "gaps", "categories", "vanished", "answers")
DRIFT_SECONDS = 900
"""For so long after an alarm, drift is shown as a problem."""
_KEPT = 20
_CAUSES = 3


@dataclass(frozen=True, slots=True)
class Anomaly:
    time: float
    key: str | None
    query: str | None
    partition: int
    offset: int
    score: float
    causes: list[dict[str, Any]]
    """The fields that are out of place, the strangest first, as the detector explains them."""


@dataclass(frozen=True, slots=True)
class Drift:
    time: float
    field: str | None
    """None if it is the answers that have shifted."""
    kind: str
    detail: str


class Alarms:
    """The latest of each sort. One thread adds, and others read copies."""

    def __init__(self) -> None:
        self.anomalies: deque[Anomaly] = deque(maxlen=_KEPT)
        self.drifts: deque[Drift] = deque(maxlen=_KEPT)
        self.drift_kinds = Counter(dict.fromkeys(DRIFT_KINDS, 0))

    def anomaly(
        self, key: Key, partition: int, offset: int, score: float, causes: Sequence[Mapping[str, Any]]
    ) -> None:
        shown = [{name: _bounded(value) for name, value in cause.items()} for cause in causes[:_CAUSES]]
        self.anomalies.append(
            Anomaly(time.time(), key_text(key), key_query(key), partition, offset, float(score), shown)
        )

    def drifted(self, field: str | None, kind: str, detail: str) -> None:
        self.drift_kinds[kind] += 1
        self.drifts.append(Drift(time.time(), None if field is None else short_name(field), kind, detail))

    def recent_drifts(self) -> list[Drift]:
        since = time.time() - DRIFT_SECONDS
        return [drift for drift in tuple(self.drifts) if drift.time > since]


def _bounded(value: Any) -> Any:
    if isinstance(value, float):
        return float(value)
    return value if isinstance(value, int | None) else short_name(value)
