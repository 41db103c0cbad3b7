"""What is wrong with the labels, and the likely cause: for the log, `/status` and the alerts."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from reprlib import repr as brief

from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.join import Join
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.problems import Problem, ProblemKind

log = logging.getLogger(__name__)
JUDGED_LABELS = 1000
FEWEST_LABELS = 20
SUSPICIOUS_COUNT = 100
"""So many rows without a label, labels of one class, or ids used twice, are no accident."""
_RECENT_SECONDS = 600
_KINDS = (
    *(ProblemKind.NO_LABELS, ProblemKind.LABELS_UNJOINED, ProblemKind.LABELS_STOPPED),
    *(ProblemKind.WAITING_ROWS_FULL, ProblemKind.IDS, ProblemKind.ONE_CLASS),
)
_UNJOINED = {
    "no_key": (
        "They have no key, but model.per is key.",
        "Send each label with its row's key and partition.",
    ),
    "no_row": (
        "No row with their ids has come.",
        "Check that rows and labels have the same records.id_field and, with a model per key, the same key. Labels "
        "for rows from before the daemon began to read cannot be joined.",
    ),
    "too_late": (
        "They came after their rows' wait had ended; the latest came {lateness} after its row.",
        "Raise {wait} above the labels' delay, and check that both kinds of record are stamped in milliseconds.",
    ),
    "row_dropped": (
        "Their rows had been dropped for want of room.",
        "Raise labels.max_gigabytes and labels.max_megabytes.",
    ),
    "ids_restart": (
        "Their ids have had a label already, so ids are used again or labels are sent more than once.",
        "Give each row an id that is never used again, for example by putting the date in it.",
    ),
    "refused": ("The model would not take them.", "The dead letters' detail says why."),
}
_CAUSES = {"repeated_label": "ids_restart", "conflicting_label": "ids_restart"}


class LabelHealth:
    def __init__(self, account: LabelAccount, monitor: Monitor) -> None:
        self._account = account
        self._monitor = monitor
        self._settings = monitor.settings
        self._labels: deque[tuple[int, Counter[str]]] = deque([(0, Counter())])
        """Running totals, back to the last `JUDGED_LABELS`: of late labels, and of those unjoined by cause."""
        self._events: deque[tuple[float, Counter[str]]] = deque([(time.monotonic(), Counter())])
        """Running totals, back to `_RECENT_SECONDS` ago, of what has befallen rows and ids."""
        self._reported: dict[ProblemKind, str] = {}

    def review(self, joins: Sequence[Join], now: bool = False) -> None:
        """Call at each turn of the loop. It looks once a second, and logs each problem when it begins."""
        early = sum(join.room.early_labels for join in joins)
        if not self._account.late_labels:
            self._labels[0] = 0, Counter(no_row=early)
        if not now and time.monotonic() - self._events[-1][0] < 1:
            return
        self._monitor.set(
            pending_labels=sum(join.room.pending for join in joins),
            waiting_bytes=sum(join.room.nbytes for join in joins),
            waiting_fill=max((join.room.fill for join in joins), default=0),
        )
        self._account.waiting_rows, self._account.early_labels = sum(join.room.rows for join in joins), early
        recent = self._recent_events()
        problems = [
            *self._unjoined(recent),
            *self._stopped(joins, recent),
            *self._rows(recent),
            *self._model(),
        ]
        found = {problem.kind: problem for problem in problems if self._settings.model.task.supervised}
        self._monitor.health.clear(*(kind for kind in _KINDS if kind not in found))
        for kind, problem in found.items():
            self._monitor.health.report(kind, problem.cause, problem.cure, problem.reason)
            if self._reported.get(kind) != problem.reason:
                log.warning("%s %s", problem.cause, problem.cure, extra={"reason": problem.reason})
        self._reported = {kind: problem.reason for kind, problem in found.items()}

    def _recent_events(self) -> Counter[str]:
        account, events, now = self._account, self._events, time.monotonic()
        totals: Counter[str] = Counter(account.losses)
        totals.update(reused=account.reused_ids, rows=account.rows, renamed=account.renamed)
        events.append((now, totals))
        while now - events[1][0] > _RECENT_SECONDS:
            events.popleft()
        return totals - events[0][1]

    def _unjoined(self, recent: Counter[str]) -> Iterator[Problem]:
        account, labels = self._account, self._labels
        totals = Counter(no_row=account.early_labels - account.keyless_labels, no_key=account.keyless_labels)
        for letter, count in account.dead_letters.items():
            totals[_CAUSES.get(letter, letter.value if letter in _UNJOINED else "refused")] += count
        if account.late_labels > labels[-1][0]:
            labels.append((account.late_labels, totals))
            while account.late_labels - labels[1][0] >= JUDGED_LABELS:
                labels.popleft()
        count, unjoined = account.late_labels - labels[0][0], totals - labels[0][1]
        if count >= FEWEST_LABELS and 2 * unjoined.total() > count:
            reason = unjoined.most_common(1)[0][0]
            if reason == "no_row" and recent["dropped"]:  # there is not room to remember every dropped row
                reason = "row_dropped"
            wait = "labels.wait_seconds" if self._settings.labels.wait_seconds else "labels.horizon_seconds"
            why, cure = (
                text.format(lateness=_span(account.lateness_seconds), wait=wait) for text in _UNJOINED[reason]
            )
            cause = f"{min(unjoined.total(), count):,} of the last {count:,} late labels have not been joined. {why}"
            yield Problem(ProblemKind.LABELS_UNJOINED, cause, cure, reason)

    def _stopped(self, joins: Sequence[Join], recent: Counter[str]) -> Iterator[Problem]:
        field, topic = self._settings.records.label_field, self._settings.kafka.labels_topic
        active = [join.flow for join in joins if join.flow.rows_since_label or join.flow.labels]
        rows = sum(flow.rows_since_label for flow in active)
        if recent["renamed"]:
            name = brief(self._account.renamed_to)
            cause = (
                f"{recent['renamed']:,} records have had {name} but no {field!r}: the label seems renamed."
            )
            cure = f"If so, set records.label_field to {name}, and send their dead letters again. "
            cure += "If not, list it in records.ignore."
            yield Problem(ProblemKind.LABELS_STOPPED, cause, cure, "label_renamed")
        elif stopped := [flow for flow in active if flow.stopped]:
            count = sum(flow.rows_since_label for flow in stopped)
            cause = f"Labels have stopped: there has been none in the last {count:,} rows."
            cure = (
                f"Check that their producer runs, and still calls the label {field!r} (records.label_field)."
            )
            yield Problem(ProblemKind.LABELS_STOPPED, cause, cure, "stopped")
        elif rows >= SUSPICIOUS_COUNT and not any(flow.labels for flow in active):
            if topic is None:
                cure = f"Unless labels come later, check: is {field!r} the right records.label_field?"
                yield Problem(
                    ProblemKind.NO_LABELS, f"No label in the first {rows:,} rows.", cure, "label_field"
                )
            elif topic and (recent["expired"] or recent["dropped"]):
                cause = (
                    f"No label has come on {topic} in {rows:,} rows, and rows have ceased to wait for one."
                )
                yield Problem(
                    ProblemKind.NO_LABELS, cause, "Check kafka.labels_topic and its producer.", "labels_topic"
                )

    def _rows(self, recent: Counter[str]) -> Iterator[Problem]:
        if recent["dropped"]:
            yield Problem(
                ProblemKind.WAITING_ROWS_FULL,
                f"There is no more room for rows to wait for labels: {recent['dropped']:,} have been dropped. An even "
                "sample is kept and learned, and the labels of the others are dead-lettered.",
                "Raise labels.max_gigabytes and labels.max_megabytes, or lower labels.horizon_seconds. Leave the id "
                "out of rows that will never have a label.",
                "full",
            )
        if (again := recent["replaced"] + recent["reused"]) >= max(SUSPICIOUS_COUNT, recent["rows"] / 100):
            yield Problem(
                ProblemKind.IDS,
                f"Ids are being used again: {again:,} rows had the id of an earlier, different row. A label goes to "
                "the latest row of its id, which may not be the one that it was meant for.",
                _UNJOINED["ids_restart"][1],
                "ids_restart",
            )
        elif recent["forgotten"]:
            yield Problem(
                ProblemKind.IDS,
                f"The memory of joined ids is full: {recent['forgotten']:,} have been forgotten within the horizon. If "
                "such a row and its label both come again, they are learned again.",
                "Lower labels.horizon_seconds, or raise labels.max_megabytes and labels.max_gigabytes.",
                "forgotten",
            )

    def _model(self) -> Iterator[Problem]:
        account, featured = self._account, self._monitor.models.featured()
        if featured is None or len(classes := featured.model.classes) != 1:
            return
        count = featured.model.n_learned
        if self._monitor.per_key:  # one key may well have one class
            count = account.labels if len(account.classes) == 1 and not account.defaulted else 0
        if count >= SUSPICIOUS_COUNT:
            yield Problem(
                ProblemKind.ONE_CLASS,
                f"All {count:,} labels so far are {brief(classes[0])}, so that is every answer, with no confidence.",
                "Check that the labels of the other class come within labels.wait_seconds."
                if self._settings.labels.default is not None
                else "If only positives are labelled, set labels.default and labels.wait_seconds.",
                "one_class",
            )


def _span(seconds: float) -> str:
    unit, length = next(
        ((u, n) for u, n in (("days", 86400), ("hours", 3600)) if seconds >= 2 * n), ("seconds", 1)
    )
    return f"{seconds / length:,.1f} {unit}"
