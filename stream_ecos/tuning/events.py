"""What a tuner reports to its owner."""

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["promoted", "rejected", "failed", "rolled_back", "confirmed", "skipped", "drift"]


@dataclass(frozen=True, slots=True)
class Event:
    kind: Kind
    reason: str
    """A slug from a fixed set."""
    learned: int
    details: dict[str, Any]
