"""A scenario played straight into a model, without Kafka, and scored against the true labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from stream_ecos.tables import Table
from stream_ecos_sim.scenario import Stage, rows_of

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
    supervised = model.task.supervised
    kinds = ("row", "label") if supervised else ("row",)
    for stage in stages:
        usable = [event for event in stage.events if event.kind in kinds]
        hits = []
        for start in range(0, len(usable), _CHUNK):
            events = usable[start : start + _CHUNK]
            part = table.take([event.row for event in events])
            # Giving a late label's row again learns it. That second answer is not scored.
            rows = rows_of(part, events) if any(event.jump for event in events) else part.batch()
            predictions = model.serve(rows, [event.label for event in events]).predictions
            truths = (
                part.labels
                if supervised
                else [
                    None if verdict is None else bool(event.jump)
                    for event, verdict in zip(events, predictions, strict=True)
                ]
            )
            hits += [
                prediction == truth
                for event, prediction, truth in zip(events, predictions, truths, strict=True)
                if event.kind == "row" and truth is not None
            ]
        tenth = max(1, len(hits) // 10)
        means = (sum(some) / len(some) if some else None for some in (hits, hits[:tenth], hits[-tenth:]))
        yield Score(stage.name, len(hits), next(means), next(means), next(means), model.n_nodes)
