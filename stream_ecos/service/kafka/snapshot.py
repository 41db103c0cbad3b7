"""What the brokers said of the input topics at one moment."""

from dataclasses import dataclass, field

from stream_ecos.service.stages import Partition


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when a topic is deleted and created again. Brokers before 2.8 have none."""
    partitions: int


@dataclass(frozen=True)
class OutputTopic:
    partitions: int
    max_bytes: int
    """The largest batch that it takes."""
    compacted: bool = False


@dataclass(frozen=True)
class TopicsSnapshot:
    time: float
    """When the questions were asked, in seconds since the epoch."""
    topics: dict[str, Topic]
    earliest: dict[Partition, int]
    ends: dict[Partition, int]
    """Where what can be read ends: short of any open transaction."""
    starts: dict[Partition, int] = field(default_factory=dict)
    """Where `kafka.start` has a new state begin. A partition is left out until its leader has said."""
    offline: frozenset[Partition] = frozenset()
    """The partitions for which no leader answered. They have their last known offsets, or 0."""

    def describe_offline(self) -> str:
        names = [f"{topic}-{number}" for topic, number in sorted(self.offline)]
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        return f"no leader answers for partition(s) {', '.join(names[:5])}{more}"
