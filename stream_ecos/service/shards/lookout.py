"""What a shard reports without labels: drift in its rows and answers, and the causes of a detector's alarms."""

import logging
import time
from typing import Any

from stream_ecos.learners.drift.watch import DriftWatch
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.shards.answered import Answered
from stream_ecos.service.stages import Rows

log = logging.getLogger(__name__)

_EXPLAINED_A_SECOND = 20
_DETAILS_LOGGED = 5


class Lookout:
    """It changes no model and no answer, and nothing of it is saved."""

    def __init__(self, monitor: Monitor, store: ModelStore, models: ShardModels, kinds: Any) -> None:
        self._monitor, self._store, self._models = monitor, store, models
        self._watch = DriftWatch(monitor.task, kinds)
        self._allowance, self._topped_up = float(_EXPLAINED_A_SECOND), time.monotonic()

    def note(self, answered: Answered[Rows]) -> None:
        predictions = answered.answers.predictions
        self._watch.note(answered.batch.values, predictions)
        if not self._monitor.task.supervised and True in predictions:
            self._explain(answered)

    def report_drift(self) -> None:
        drifts = self._watch.alarms()
        for drift in drifts:
            self._monitor.drifted(*drift)
        if drifts:
            details = " ".join(drift.detail for drift in drifts[:_DETAILS_LOGGED])
            fields = [drift.field for drift in drifts if drift.field is not None]
            log.warning("Drift: %s", details, extra={"fields": fields, "reason": drifts[0].kind})

    def _explain(self, answered: Answered[Rows]) -> None:
        """The latest alarms, as their models see those rows now."""
        now, rows, answers = time.monotonic(), answered.batch, answered.answers
        earned, self._topped_up = (now - self._topped_up) * _EXPLAINED_A_SECOND, now
        self._allowance = min(self._allowance + earned, _EXPLAINED_A_SECOND)
        if self._allowance < 1 or not answers.extras:
            return
        for i in [i for i, flagged in enumerate(answers.predictions) if flagged][-int(self._allowance) :]:
            self._allowance -= 1
            key, row, message = answered.keys[i], rows.values[i], rows.messages[i]
            with self._store.lock:
                model = self._models.get(key, to_change=False).model
                causes = model.explain_one(row if isinstance(row, dict) else dict(enumerate(row.tolist())))[
                    "causes"
                ]
            self._monitor.anomaly(key, message.partition, message.offset, answers.extras["score"][i], causes)
