"""What metrics and HTTP may see of the live models. Any thread may ask."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from stream_ecos.errors import StreamEcosError
from stream_ecos.learners.contract import Learner
from stream_ecos.service.stages import Key

NODE_CHANGES = ("added", "merged", "evicted")


class Busy(StreamEcosError):
    """The models have been learning for so long that a reader gave up waiting."""


@dataclass(frozen=True, slots=True)
class Versioned:
    key: Key
    model: Learner
    version: int
    """It goes up whenever the optimiser replaces the model."""
    importances: Mapping[str, float]
    """As `Tuner.importances`."""


@dataclass(frozen=True, slots=True)
class Totals:
    keys: int = 0
    """The models that this instance owns, in memory or not."""
    resident: int = 0
    """Those that are in memory."""
    nodes: int = 0
    """Of all that it owns."""


class ModelsView(Protocol):
    def reading(self, key: Key, *, briefly: bool) -> AbstractContextManager[Versioned | None]:
        """The key's model, which does not change inside the block. It raises `Busy` after a long wait.

        Learning waits for a brief block. Any other gets a copy, so that learning waits only for the copying.
        """

    def featured(self) -> Versioned | None:
        """The live model to show when none is named: the last to be tuned, or else one that is in memory."""

    def totals(self) -> Totals: ...

    def nodes_of(self, key: Key) -> int:
        """It loads no model. An unknown key has 0."""

    def counts(self) -> dict[str, int]:
        """The counters of the models and of their readings, over all models since the process started."""
