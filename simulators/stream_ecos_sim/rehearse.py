"""A scenario played straight into a model, without Kafka, and scored against the true labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from stream_ecos.tables import Table
from stream_ecos_sim.scenario import Stage

_CHUNK = 2048


@dataclass(frozen=True)
class Score:
    phase: str
    rows: int
    accuracy: float | None
    first: float | None
    last: float | None
    """Accuracy over the first and the last tenth of the phase."""
    nodes: int


def rehearse(model: Any, table: Table, stages: Iterable[Stage]) -> Iterator[Score]:
    """Corrupt records are passed over, as the daemon would dead-letter them."""
    for stage in stages:
        usable = [event for event in stage.events if event.kind != "corrupt"]
        hits = []
        for start in range(0, len(usable), _CHUNK):
            events = usable[start : start + _CHUNK]
            part = table.take([event.row for event in events])
            # Giving a late label's row again learns it. That second answer is not scored.
            predictions = model.test_then_train(part.batch(), [event.label for event in events])
            hits += [
                prediction == truth
                for event, prediction, truth in zip(events, predictions, part.labels, strict=True)
                if event.kind == "row" and truth is not None
            ]
        tenth = max(1, len(hits) // 10)
        means = (sum(some) / len(some) if some else None for some in (hits, hits[:tenth], hits[-tenth:]))
        yield Score(stage.name, len(hits), next(means), next(means), next(means), model.n_nodes)
