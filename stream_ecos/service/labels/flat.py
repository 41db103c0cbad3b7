"""Telling a late label from a row, among flat records, when `records.late_label_when` does not."""

import logging
from collections.abc import Collection, Iterable
from reprlib import repr as brief
from typing import Any

log = logging.getLogger(__name__)
_MAX_FORMS = 16
_MAX_FIELDS = 64


def stray_label(fields: dict[Any, Any], waiting_row: Any, has_classes: bool) -> str | None:
    """The only field of a record with no label, if it fits a label and the row of the same id lacks it."""
    ((name, value),) = fields.items()
    fits = type(value) in ((str, int, bool) if has_classes else (int, float))
    return (
        str(name)
        if fits and isinstance(waiting_row, dict) and len(waiting_row) > 1 and name not in waiting_row
        else None
    )


class LabelForms:
    """A labelled record is a late label if its row is waiting and it lacks one of that row's fields.

    Once the row has been joined, another record with just the fields of such a label is one too.
    """

    def __init__(self, forms: Iterable[Iterable[str]]) -> None:
        self._forms = dict.fromkeys(map(frozenset, forms))

    def state(self) -> list[list[str]]:
        return list(map(sorted, self._forms))

    def is_label(self, fields: Collection[Any], waiting_row: Any) -> bool:
        """`waiting_row` is None if the record's id has been joined."""
        form = frozenset(map(ascii, fields))
        if not isinstance(waiting_row, dict):
            return waiting_row is None and form in self._forms
        if all(name in fields for name in waiting_row):
            return False
        if form not in self._forms and len(self._forms) < _MAX_FORMS and len(form) <= _MAX_FIELDS:
            self._forms[form] = None
            log.warning(
                "A record with a label and %s lacks fields of the row that waits under its id, so it is taken for "
                "that row's label. One that came before its row would be learned as a row: say how to tell labels "
                "with records.late_label_when, or list their fields in records.ignore",
                brief(list(fields)),
            )
        return True
