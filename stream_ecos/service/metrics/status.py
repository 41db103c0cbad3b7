"""A snapshot of the daemon, as the live page and the terminal view show it. Times are epoch seconds."""

from dataclasses import dataclass
from typing import Any

from stream_ecos.evolution.engine import Generation


def key_text(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="backslashreplace")


@dataclass(frozen=True, slots=True)
class Point:
    """One sample of the history."""

    time: float
    rows: int
    rate: float
    accuracy: float | None
    mae: float | None
    majority: float | None
    last_label: float | None
    nodes: int


@dataclass(frozen=True, slots=True)
class Mark:
    """Something that a tuner did: a promotion, a rejection, a drift alarm."""

    time: float
    kind: str
    reason: str
    key: str | None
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
class ClassScore:
    number: int
    """What stands for the label in metrics."""
    label: str
    rows: int
    recall: float


@dataclass(frozen=True, slots=True)
class Quality:
    """Test-then-train scores over the latest labelled rows. One that does not apply is None."""

    rows: int = 0
    accuracy: float | None = None
    kappa: float | None = None
    log_loss: float | None = None
    majority: float | None = None
    last_label: float | None = None
    classes: tuple[ClassScore, ...] = ()
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None
    last_label_mae: float | None = None


@dataclass(frozen=True, slots=True)
class Status:
    topic: str
    regression: bool
    per_key: bool
    time: float
    uptime: float
    state: str
    ready: bool
    problem: str | None
    """Why the daemon is not ready."""
    records: dict[str, int]
    rows: int
    """Rows answered since the start."""
    learned: int
    """Labelled rows scored since the start."""
    rate: float
    quality: Quality
    overall_accuracy: float | None
    nodes: int
    models: int
    lag: int
    checkpoint_time: float | None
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

    @property
    def mae(self) -> float | None:
        return self.quality.mae
