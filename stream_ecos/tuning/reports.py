"""What a tuner hands to its owner: answers with their tickets, and events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stream_ecos.learners.contract import Answers

Kind = Literal["promoted", "rejected", "failed", "rolled_back", "confirmed", "skipped", "drift"]
Ticket = Sequence[Any]
"""[rows learned when a row was answered, the answer, the contest then under way or 0, the rival's answer]"""


@dataclass(frozen=True, slots=True)
class Event:
    kind: Kind
    reason: str
    """A slug from a fixed set."""
    learned: int
    details: dict[str, Any]


@dataclass(slots=True)
class Served(Answers):
    version: int
    learned_before: list[int] | int
    contest: int
    rival_predictions: list[Any]

    def ticket(self, i: int) -> list[Any]:
        """What `learn_late` needs with row `i`'s label, to judge the answers as they were served."""
        learned = self.learned_before if isinstance(self.learned_before, int) else self.learned_before[i]
        return [
            learned,
            self.predictions[i],
            self.contest,
            self.rival_predictions[i] if self.contest else None,
        ]
