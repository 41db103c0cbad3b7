"""What the broker said of the input topics at one moment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when a topic is deleted and created again. Brokers before 2.8 have none."""
    partitions: int


@dataclass(frozen=True)
class Survey:
    time: float
    """When the questions were asked, in seconds since the epoch."""
    topics: dict[str, Topic]
    earliest: dict[tuple[str, int], int]
    ends: dict[tuple[str, int], int]
    """Where what can be read ends: short of any open transaction."""
