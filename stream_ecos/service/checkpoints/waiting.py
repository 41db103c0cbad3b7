"""What a manifest says of the rows and labels that wait."""

import msgspec

from stream_ecos.service.checkpoints.store import Count, File


class FlowState(msgspec.Struct):
    """How labels have been coming. Gaps and runs are counted in rows."""

    labels: Count = 0
    gap: Count = 0
    """Since the last label."""
    longest_gap: float = 0
    run: Count = 0
    """Of the latest rows that each had their label with them."""
    fields: list[str] = []
    """Of the last such record."""
    label_type: str | None = None
    renamed_to: str | None = None
    """The field that seems to have taken the label's place."""


class JoinState(msgspec.Struct):
    parts: list[tuple[Count, File]] = []
    """The files of values, each with the place of its first byte in their log."""
    index: list[File] = []
    """Oldest first. Each has the entries that changed after the one before it."""
    entries: Count = 0
    clock: int = -1
    label_forms: list[list[str]] = []
    """The fields of flat records that were found to be late labels."""
    flow: FlowState = msgspec.field(default_factory=FlowState)
    outdated: bool = False
    """Whether what waits has a length or a label type that is no longer taken."""

    @property
    def files(self) -> list[File]:
        return [file for _, file in self.parts] + self.index
