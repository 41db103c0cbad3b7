"""Noticing that labels have stopped, or that they now come under another name."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from stream_ecos.service.checkpoints.waiting import FlowState
from stream_ecos.service.labels.letters import Letters
from stream_ecos.service.settings.label import LABEL_TYPES
from stream_ecos.service.stages import LateLabels, Message, Rejected, Rows

_FEWEST_LABELS = 20
_SHORTEST_STOP_ROWS = 200
_STOP_GAPS = 4
"""Labels have stopped once there has been none for so many times the longest gap."""
_FADING_ROWS = 50
"""The longest gap shrinks by one for each so many rows that follow, so that one outage is not the rule for ever."""
_MAX_FIELDS = 256


class LabelFlow:
    """It counts in rows, not seconds, so that a quiet night is no stop and a backlog reads as it did live."""

    def __init__(
        self,
        state: FlowState,
        fields: Callable[[Message], dict[Any, Any]],
        label_field: str,
        letters: Letters,
    ) -> None:
        self._state = replace(state)
        self._fields = fields
        self._label_field = label_field
        self._letters = letters
        self._last_labelled: Message | None = None
        if state.renamed_to == label_field:
            self._state.renamed_to = None

    @property
    def labels(self) -> int:
        return self._state.labels

    @property
    def rows_since_label(self) -> int:
        return self._state.gap

    @property
    def stopped(self) -> bool:
        state = self._state
        return state.labels >= _FEWEST_LABELS and state.gap >= max(
            _SHORTEST_STOP_ROWS, _STOP_GAPS * state.longest_gap
        )

    @property
    def watchful(self) -> bool:
        """Whether the next unlabelled rows must be looked at for a renamed label."""
        return self._state.run >= _FEWEST_LABELS or self._state.renamed_to is not None

    def state(self) -> FlowState:
        if self._last_labelled is not None:
            names = list(self._fields(self._last_labelled))
            self._state.fields = list(map(ascii, names)) if len(names) <= _MAX_FIELDS else []
            self._last_labelled = None
        return replace(self._state)

    def note(self, value: Rows | LateLabels) -> Iterator[Rejected]:
        """Yields a copy of each record that seems to hold its label in another field. It is still answered."""
        if isinstance(value, LateLabels) or None not in value.labels:
            self._labelled(value, len(value.ids), len(value.ids))
            return
        state, labels = self._state, value.labels
        first = labels.index(None)
        if first:
            self._labelled(value, first, first)
        if state.run >= _FEWEST_LABELS:
            state.renamed_to = self._new_field(value.messages[first]) or state.renamed_to
        state.run = 0
        last = 0
        if labels.count(None) < len(labels):
            last = next(i for i in range(len(labels), 0, -1) if labels[i - 1] is not None)
        if last > first:
            state.gap += 1
            self._labelled(value, last, last - first - labels[first:last].count(None))
            state.run = next(n for n, label in enumerate(reversed(labels[:last])) if label is None) * (
                last == len(labels)
            )
        state.gap += len(labels) - last
        if state.renamed_to is not None:
            for message, label in zip(value.messages[: 1 if value.batch else None], labels, strict=False):
                if label is None and self._fields(message).get(state.renamed_to) is not None:
                    yield self._letters.renamed(message, state.renamed_to)

    def note_mixed(self, labels: int, rows_after: int) -> None:
        """Late labels have come among rows, with no gap to speak of."""
        self._count(labels)
        self._state.gap, self._state.run = rows_after, 0

    def _count(self, labels: int) -> None:
        state = self._state
        state.longest_gap = max(state.gap, state.longest_gap - (state.gap + labels) / _FADING_ROWS)
        state.labels, state.gap = state.labels + labels, 0

    def _labelled(self, value: Rows | LateLabels, end: int, count: int) -> None:
        """The last of `count` more labels is the one before `end`."""
        state = self._state
        self._count(count)
        if isinstance(value, Rows):
            state.run, state.label_type = state.run + count, value.label_type
            self._last_labelled = value.messages[end - 1]

    def _new_field(self, message: Message) -> str | None:
        """The one field that this record has in place of one that the last labelled record had, if it fits a label."""
        before, fields = set(self.state().fields), self._fields(message)
        new = [name for name in fields if ascii(name) not in before]
        lost = before.difference(map(ascii, fields))
        if (
            len(new) != 1
            or not lost & {ascii(self._label_field), "'labels'"}
            or not str(new[0]).isprintable()
        ):
            return None
        value = fields[new[0]]
        example = value[0] if isinstance(value, list) and value else value
        return (
            new[0]
            if isinstance(new[0], str) and LABEL_TYPES.get(type(example)) == self._state.label_type
            else None
        )
