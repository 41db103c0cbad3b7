"""A second model that learns beside the live one: a challenger on trial, or the former model during probation."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from stream_ecos.learners.labels import from_json, to_json
from stream_ecos.storage.models import model_from_tree, model_to_tree
from stream_ecos.tuning.gate import Comparison


@dataclass
class Contest:
    rival: Any
    comparison: Comparison
    details: dict[str, Any]
    counts_before: dict[Hashable, int] | None
    """The guard's counts when the challenger's window opened; None during probation."""
    allowed: float = 0.0
    """During probation, how much worse the new model may be."""

    def verdict(self, live: Any, margin: float) -> str | None:
        if self.counts_before is None:
            return self.comparison.judge_probation(self.allowed)
        return self.comparison.judge_challenger(self.rival.n_nodes / max(live.n_nodes, 1), margin)

    def report(self, live: Any) -> dict[str, Any]:
        """The scores behind a verdict. `challenger` is always the newer model."""
        pairs = zip(self.comparison.mean_losses(), (live, self.rival), strict=True)
        scores = [{"loss": loss, "nodes": model.n_nodes} for loss, model in pairs]
        old, new = scores[::-1] if self.counts_before is None else scores
        rows, error = self.comparison.rows, self.comparison.estimate()[1]
        return self.details | {"live": old, "challenger": new, "rows": rows, "standard_error": error}

    def to_state(self) -> dict[str, Any]:
        counts = self.counts_before
        return {
            "rival": model_to_tree(self.rival),
            "comparison": msgspec.to_builtins(self.comparison),
            "details": self.details,
            "counts_before": None if counts is None else [[to_json(label), n] for label, n in counts.items()],
            "allowed": self.allowed,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        counts = state["counts_before"]
        return cls(
            model_from_tree(state["rival"]),
            msgspec.convert(state["comparison"], Comparison),
            dict(state["details"]),
            None if counts is None else {from_json(label): int(n) for label, n in counts},
            float(state["allowed"]),
        )
