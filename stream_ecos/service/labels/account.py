"""Where the labels that this process has read have ended up."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from stream_ecos.service.reasons import Reason
from stream_ecos.service.stages import Label, LateLabels, Rows

Loss = Literal["expired", "unknown", "dropped", "replaced", "forgotten"]
"""What became of a row, a label or an id that never met its partner."""


class LabelAccount:
    """The joins of all the shards add to it, on the loop's thread."""

    def __init__(self, unjoined: Callable[[str, int], None]) -> None:
        self.rows = 0
        self.labels = 0
        self.classes: set[Label | None] = set()
        """Enough of them to tell whether there is more than one."""
        self.late_labels = 0
        """Those that have come in records of their own."""
        self.defaulted = 0
        """Rows that were learned with `labels.default`."""
        self.reused_ids = 0
        self.keyless_labels = 0
        self.renamed = 0
        """Records that seemed to have their label in the field `renamed_to`."""
        self.renamed_to: str | None = None
        self.waiting_rows = 0
        self.early_labels = 0
        """These two are as they were last counted."""
        self.lateness_seconds = 0.0
        """Of the latest label that came too late."""
        self.dead_letters: Counter[Reason] = Counter()
        self.losses: Counter[Loss] = Counter()
        self._unjoined = unjoined

    def note(self, value: Rows | LateLabels) -> None:
        self.rows += len(value.ids) * isinstance(value, Rows)
        self.labels += len(value.ids) - (value.labels.count(None) if isinstance(value, Rows) else 0)
        if len(self.classes) < 2:
            self.classes = self.classes.union(value.labels) - {None}

    def lose(self, loss: Loss, count: int) -> None:
        if count:
            self.losses[loss] += count
            self._unjoined(loss, count)
