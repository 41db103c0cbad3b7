"""A snapshot of the daemon, as the live page and the terminal view show it. Times are epoch seconds."""

from dataclasses import dataclass
from typing import Any, ClassVar

from stream_ecos.learners.breeding import Generation
from stream_ecos.service.metrics.alarms import Anomaly, Drift
from stream_ecos.service.metrics.keys import KeyCounts
from stream_ecos.service.metrics.problems import Problem
from stream_ecos.service.metrics.scorecards import Quality
from stream_ecos.service.metrics.scoring import Flagged


@dataclass(frozen=True, slots=True)
class Point:
    """One sample of the history."""

    SCORES: ClassVar = "accuracy", "majority", "last_label", "mae", "last_label_mae"

    time: float
    rows: int = 0
    rate: float = 0.0
    nodes: int | None = None
    accuracy: float | None = None
    majority: float | None = None
    last_label: float | None = None
    mae: float | None = None
    last_label_mae: float | None = None
    anomaly_share: float | None = None


@dataclass(frozen=True, slots=True)
class Mark:
    """Something that a tuner did: a promotion, a rejection, a drift alarm."""

    time: float
    kind: str
    reason: str
    key: str | None
    query: str | None
    """The key as `?key=` takes it."""
    learned: int
    details: dict[str, Any]


@dataclass(frozen=True, slots=True)
class DeadLetter:
    time: float
    reason: str
    detail: str
    partition: int
    offset: int


@dataclass(frozen=True, slots=True)
class Status:
    topic: str
    model: str
    task: str
    per_key: bool
    time: float
    uptime: float
    state: str
    ready: bool
    problem: str | None
    """Why the daemon is not ready."""
    problems: tuple[Problem, ...]
    records: dict[str, int]
    rows: int
    """Rows answered since the start."""
    learned: int
    """Labelled rows scored since the start."""
    rate: float
    quality: Quality
    overall_accuracy: float | None
    flagged: Flagged | None
    anomalies: tuple[Anomaly, ...]
    drifts: tuple[Drift, ...]
    keys: KeyCounts
    nodes: int
    models: int
    """Those that this instance owns, in memory or not."""
    lag: int
    waiting: int
    """Rows that wait for a label, and labels that wait for a row."""
    unjoined: dict[str, int]
    field_events: dict[str, int]
    checkpoint_time: float | None
    optimiser_enabled: bool
    optimisations: dict[str, int]
    optimising: bool
    generation: Generation | None
    history: tuple[Point, ...]
    """The whole run, thinned as it grows."""
    recent: tuple[Point, ...]
    """The last five minutes, second by second."""
    events: tuple[Mark, ...]
    dead_letters: tuple[DeadLetter, ...]
    dead_letter_reasons: dict[str, int]

    @property
    def accuracy(self) -> float | None:
        return self.quality.accuracy
