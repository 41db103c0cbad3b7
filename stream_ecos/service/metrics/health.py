"""What the two probes say, and what is wrong with the daemon."""

import time
from collections import Counter, deque
from typing import Literal

from stream_ecos.service.metrics.problems import BLOCKING, Problem, ProblemKind

State = Literal["starting", "connecting", "restoring", "standby", "running", "stopping"]

_WHY_NOT_READY = {
    "starting": "starting",
    "connecting": "not in touch with the broker, or waiting for the topic to exist",
    "restoring": "restoring from the checkpoint",
    "standby": "standing by: no partition is assigned to this instance",
    "stopping": "stopping",
}
JUDGED_RECORDS = 200
FEWEST_RECORDS = 20
DEAD_SHARE = 0.9


class Health:
    """The loop's heartbeat, its state, and whether the latest records were of any use."""

    def __init__(self) -> None:
        self.state: State = "starting"
        self._reported: dict[ProblemKind, Problem] = {}
        self._beaten = time.monotonic()
        # Running totals at the end of recent loop turns: records, and dead letters by reason.
        self._totals: deque[tuple[int, dict[str, int]]] = deque([(0, {})])

    def beat(self, records: int, dead_letters: Counter[str]) -> None:
        self._beaten = time.monotonic()
        totals = self._totals
        if records > totals[-1][0]:
            totals.append((records, dict(dead_letters)))
            while records - totals[1][0] >= JUDGED_RECORDS:
                totals.popleft()

    def report(self, kind: ProblemKind, cause: str, cure: str, reason: str = "") -> None:
        """Show a problem until it is cleared. Any thread may call this, as often as it likes."""
        self._reported[kind] = Problem(kind, cause, cure, reason)

    def clear(self, *kinds: ProblemKind) -> None:
        for kind in kinds:
            self._reported.pop(kind, None)

    def problems(self) -> list[Problem]:
        """What is wrong now, the gravest first."""
        found = dict(self._reported)
        return [found[kind] for kind in ProblemKind if kind in found]

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._beaten

    def problem(self) -> str | None:
        """Why the daemon is not ready, in words that hold nothing of a record."""
        for kind, words in BLOCKING.items():
            if kind in self._reported:
                return words
        if (state := self.state) != "running":
            return _WHY_NOT_READY[state]
        totals = tuple(self._totals)
        records = totals[-1][0] - totals[0][0]
        dead = Counter(totals[-1][1]) - Counter(totals[0][1])
        if records < FEWEST_RECORDS or dead.total() < DEAD_SHARE * records:
            return None
        return (
            f"{dead.total()} of the last {records} records were dead-lettered; "
            f"the commonest reason is {dead.most_common(1)[0][0]}"
        )
