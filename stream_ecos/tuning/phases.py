"""The phases of a tuner's cycle, in order, each with what it must keep."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from stream_ecos.learners.breeding import Result
from stream_ecos.learners.contract import Learner
from stream_ecos.learners.labels import from_json, to_json
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning.gate import Comparison
from stream_ecos.tuning.journal import Journal

ClassCounts = dict[Hashable, int]


class Phase:
    name: ClassVar[str]

    @property
    def nbytes(self) -> int:
        return 0


class Idle(Phase):
    """No window is due, or it is another model's turn."""

    name = "idle"


IDLE = Idle()


@dataclass(kw_only=True)
class Run(Phase):
    """From a window's opening until its challenger has caught up, each learned row goes into the journal."""

    window_rows: int
    counts_before: ClassCounts
    journal: Journal = field(default_factory=Journal)

    @property
    def nbytes(self) -> int:
        return self.journal.nbytes


@dataclass(kw_only=True)
class Collecting(Run):
    """The window is filling."""

    name = "collecting"
    snapshot: Learner
    opened: float

    @property
    def nbytes(self) -> int:
        return self.journal.nbytes + self.snapshot.nbytes


class Searching(Run):
    """The job is with the tuner's owner."""

    name = "searching"


@dataclass(kw_only=True)
class CatchingUp(Run):
    """The challenger is learning the rows that came during the search."""

    name = "catching_up"
    result: Result[Learner]


@dataclass
class Contest(Phase):
    """A rival answers and learns every row beside the live model."""

    rival: Learner
    comparison: Comparison
    details: dict[str, Any]

    @property
    def nbytes(self) -> int:
        return self.rival.nbytes

    def report(self, live: Learner) -> dict[str, Any]:
        """The scores behind a verdict. `challenger` is always the newer model."""
        comparison = self.comparison
        measures = (
            comparison.means(comparison.losses),
            comparison.means(comparison.errors),
            (live, self.rival),
        )
        scores = [
            {"loss": loss, "error": error, "nodes": m.n_nodes}
            for loss, error, m in zip(*measures, strict=True)
        ]
        old, new = scores[::-1] if isinstance(self, Probation) else scores
        doubt = comparison.excess_loss().error * scores[0]["loss"]
        return self.details | {
            "live": old,
            "challenger": new,
            "rows": comparison.rows,
            "standard_error": doubt,
        }

    def to_state(self) -> dict[str, Any]:
        return {
            "phase": self.name,
            "rival": model_to_tree(self.rival),
            "comparison": msgspec.to_builtins(self.comparison),
            "details": self.details,
        }

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Contest":
        parts = (
            model_from_tree(state["rival"]),
            msgspec.convert(state["comparison"], Comparison),
            dict(state["details"]),
        )
        if state["phase"] == Probation.name:
            return Probation(*parts, float(state["allowed"]))
        return Trial(*parts, {from_json(label): int(count) for label, count in state["counts_before"]})


@dataclass
class Trial(Contest):
    """The rival is the challenger."""

    name = "trial"
    counts_before: ClassCounts
    """Each class's rows when the challenger's window opened."""

    def to_state(self) -> dict[str, Any]:
        counts = [[to_json(label), count] for label, count in self.counts_before.items()]
        return super().to_state() | {"counts_before": counts}


@dataclass
class Probation(Contest):
    """The challenger is live, and the rival is the model that it replaced."""

    name = "probation"
    allowed: float
    """How much worse the new model may be."""

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"allowed": self.allowed}
