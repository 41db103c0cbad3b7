"""Where the labels that this process has read have ended up."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from stream_ecos.service.reasons import Reason

Loss = Literal["expired", "unknown", "dropped", "replaced", "forgotten"]
"""What became of a row, a label or an id that never met its partner."""


class LabelAccount:
    """The joins of all the shards add to it, on the loop's thread."""

    def __init__(self, unjoined: Callable[[str, int], None]) -> None:
        self.unlabelled_rows = 0
        self.labelled_rows = 0
        self.late_labels = 0
        """Those that have come in records of their own."""
        self.defaulted = 0
        """Rows that were learned with `labels.default`."""
        self.reused_ids = 0
        self.keyless_labels = 0
        self.lateness_seconds = 0.0
        """Of the latest label that came too late."""
        self.dead_letters: Counter[Reason] = Counter()
        self.losses: Counter[Loss] = Counter()
        self._unjoined = unjoined

    def lose(self, loss: Loss, count: int) -> None:
        if count:
            self.losses[loss] += count
            self._unjoined(loss, count)
