"""Dead letters for labels, each in a form that can be sent again."""

from collections.abc import Callable
from reprlib import repr as brief

from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.labels.packing import StoredLabel
from stream_ecos.service.reasons import Reason
from stream_ecos.service.stages import Id, Label, Message, Rejected

NO_ROW = "no row with this id came within labels.horizon_seconds"
NO_KEY = "it has no key, but model.per is key: send each label with its row's key"
NO_ROOM = "it had no row yet, and there was no more room for labels to wait: see labels.max_gigabytes"
PAST_HORIZON = "it came after its row had waited for labels.horizon_seconds"
PAST_WAIT = "it came after labels.wait_seconds, when its row was learned with labels.default"
ROW_DROPPED = (
    "its row was dropped, because the rows that wait had reached labels.max_gigabytes or labels.max_megabytes"
)
OUTDATED = "it was waiting when records.vector_length or records.label_type was changed"
REPEATED = "the same label has come for this id in another record"
CONFLICTING = "another label came for this id earlier, and that one holds"
OVERRULED = "another label came for this id later, and that one holds"


class Letters:
    def __init__(self, write_label: Callable[[Id, Label], bytes], account: LabelAccount) -> None:
        self._write_label = write_label
        self._account = account

    def of(self, label: StoredLabel, reason: Reason, cause: str) -> Rejected:
        """The label's own record or, for one that came in a batch, a record that holds only this label."""
        message = label.message
        if message.value is None:
            message.value = self._write_label("" if label.id is None else label.id, label.label)
        self._account.dead_letters[reason] += 1
        return Rejected(
            message, reason, f"the label of {brief(label.id)} was not learned: {cause}", counted=True
        )

    def renamed(self, message: Message, field: str) -> Rejected:
        self._account.renamed, self._account.renamed_to = self._account.renamed + 1, field
        detail = f"it has no label, but has {brief(field)}: if that is the label, see records.label_field"
        return Rejected(message, Reason.LABEL_RENAMED, detail, counted=True)
