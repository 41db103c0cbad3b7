"""What can be wrong with a running daemon, as the page, `/status` and the metrics report it."""

from dataclasses import dataclass
from enum import StrEnum


class ProblemKind(StrEnum):
    """The gravest come first. Each becomes a metric label."""

    STALLED = "stalled"
    MISSING_TOPIC = "missing_topic"
    BROKER = "broker"
    OUTPUT = "output"
    REGISTRY = "registry"
    STATE_STORE = "state_store"
    LEADERLESS = "leaderless"
    DEAD_LETTERS = "dead_letters"
    EMPTY_TOPIC = "empty_topic"
    NO_LABELS = "no_labels"
    LABELS_UNJOINED = "labels_unjoined"
    LABELS_STOPPED = "labels_stopped"
    WAITING_ROWS_FULL = "waiting_rows_full"
    IDS = "ids"
    ONE_CLASS = "one_class"
    BAD_KEYS = "bad_keys"
    DRIFT = "drift"


BLOCKING = {
    ProblemKind.MISSING_TOPIC: "waiting for the topic to exist",
    ProblemKind.BROKER: "not in touch with the broker",
    ProblemKind.OUTPUT: "the broker is not confirming outputs",
    ProblemKind.REGISTRY: "not in touch with the Schema Registry",
}
"""The problems that fail readiness. The probe is open to all, so it gives these fixed words."""


@dataclass(frozen=True, slots=True)
class Problem:
    kind: ProblemKind
    cause: str
    """What is wrong, in whole sentences. It may quote a record, so only the guarded routes show it."""
    cure: str
    """What to do about it."""
    reason: str = ""
    """The likely cause as a slug from a fixed set. It is a metric label, so that an alert can name it."""
