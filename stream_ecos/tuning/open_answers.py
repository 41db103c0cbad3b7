"""The answers that a wrapper has given and whose labels have not come, found again by their rows' values."""

from collections.abc import Mapping
from typing import Any

from stream_ecos.tuning.tickets import Ticket

MOST_TICKETS = 200_000
MOST_NUMBERS = 2_000_000
"""A ticket holds a probability for each class, so with many classes fewer are kept."""


def fingerprint(x: Mapping[Any, Any]) -> int:
    try:
        return hash(frozenset([item for item in x.items() if item[1] == item[1]]))
    except (TypeError, ValueError):  # a list, an object, an array or pandas' NA among the values
        return hash(frozenset([(name, repr(value)) for name, value in x.items()]))


class OpenAnswers(dict[int, Ticket]):
    """Tickets by their rows' fingerprints. Of equal rows, the latest counts."""

    def keep(self, x: Mapping[Any, Any], ticket: Ticket) -> None:
        size = 10 + (len(ticket.odds.classes) if ticket.odds else 0)
        if len(self) >= min(MOST_TICKETS, MOST_NUMBERS // size):
            for key in list(self)[: len(self) // 2]:
                del self[key]
        self[fingerprint(x)] = ticket

    def redeem(self, x: Any) -> Ticket | None:
        return self.pop(fingerprint(x), None) if self and isinstance(x, Mapping) else None
