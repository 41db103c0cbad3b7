"""What the two probes say, and the problems that parts of the daemon have reported."""

import time
from collections import Counter, deque
from typing import Literal

from stream_ecos.service.metrics.problems import BLOCKING, Problem, ProblemKind

State = Literal["starting", "connecting", "restoring", "standby", "running", "stopping"]

_WHY_NOT_READY = {
    "starting": "starting",
    "connecting": "not in touch with the broker",
    "restoring": "restoring from the checkpoint",
    "standby": "standing by: no partition is assigned to this instance",
    "stopping": "stopping",
}
JUDGED_RECORDS = 200
FEWEST_RECORDS = 20
DEAD_SHARE = 0.9
_UNJOINED = {"no_row", "too_late", "row_dropped", "conflicting_label", "repeated_label", "label_renamed"}
"""These dead letters are sound labels that found no row. Rows are still answered, and the join reports them."""


class Health:
    """The loop's heartbeat, its state, and whether the latest records were of any use."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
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

    def reported(self) -> dict[ProblemKind, Problem]:
        return dict(self._reported)

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._beaten

    def stall(self) -> str | None:
        """Why the daemon is not healthy."""
        silent = self.silent_seconds
        return f"the loop has not turned for {silent:.0f} s" if silent > self._stall_seconds else None

    def unusable(self) -> tuple[int, Counter[str]]:
        """The number of the latest records, and those of them that could not be used, by reason."""
        totals = tuple(self._totals)
        dead = Counter(totals[-1][1]) - Counter(totals[0][1])
        return totals[-1][0] - totals[0][0], Counter({why: dead[why] for why in dead if why not in _UNJOINED})

    def problem(self) -> str | None:
        """Why the daemon is not ready, in words that hold nothing of a record."""
        for kind, words in BLOCKING.items():
            if kind in self._reported:
                return words
        if (state := self.state) != "running":
            return _WHY_NOT_READY[state]
        records, dead = self.unusable()
        if records < FEWEST_RECORDS or dead.total() < DEAD_SHARE * records:
            return self.stall()
        return (
            f"{dead.total()} of the last {records} records were dead-lettered; "
            f"the commonest reason is {dead.most_common(1)[0][0]}"
        )
