"""The file that makes a checkpoint: it names all the others, and the offsets that they reflect."""

from typing import Annotated, Any

import msgspec

from stream_ecos.service.checkpoints.spans import Span
from stream_ecos.service.checkpoints.store import Count, Damaged, File, StateError
from stream_ecos.service.checkpoints.waiting import JoinState
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import LastRecord, Message, Partition, Receipt
from stream_ecos.storage.archive import ArchiveError, pack, unpack

VERSION = 2


class Identity(msgspec.Struct):
    """What a state belongs to."""

    topic: str
    group: str
    per: str
    learner: str

    @classmethod
    def of(cls, settings: Settings) -> "Identity":
        return cls(settings.kafka.topic, settings.kafka.group_id, settings.model.per, settings.model.learner)


class Progress(msgspec.Struct):
    """How far one input topic has been read."""

    id: str | None
    partitions: Count
    offsets: dict[int, Count]
    """The next to read, for the partitions of this shard."""
    last: dict[int, LastRecord] = {}
    """The record before each offset, unless reading began or was moved there."""


class Segment(msgspec.Struct, frozen=True):
    """A file of models, one after another, followed by their index."""

    file: File
    index_at: Count
    index_checksum: int
    generation: Count
    live: bytes | None = None
    """A bit for each line of the index, which is clear if that model was replaced or forgotten."""


class ShapeState(msgspec.Struct):
    """What the first records settled, or those records while they have not."""

    width: int | None = None
    label_type: str | None = None
    held: list[Message] = []
    receipts: list[list[Receipt] | None] = []
    """The answers that the held records were given."""
    trusted: list[Message] = []
    """Only in format 1: records that were learned before the shape was settled. They settle it."""


class Manifest(msgspec.Struct):
    identity: Identity
    parameters: dict[str, Any]
    """As the settings gave them, before any tuning."""
    label_field: str
    generation: Count = 0
    parent: Count = 0
    """The generation that this one went on from."""
    written: Annotated[float, msgspec.Meta(ge=0, le=2**36)] = 0.0
    topics: dict[str, Progress] = {}
    repartitioned: bool = False
    shape: ShapeState = msgspec.field(default_factory=ShapeState)
    segments: list[Segment] = []
    join: JoinState = msgspec.field(default_factory=JoinState)
    journal: list[File] = []
    """What waited, in format 1."""
    pending: Count = 0
    origins: dict[str, dict[int, Count]] = {}
    """By topic and partition, the offset at which this state began to read. Otherwise it was 0."""
    latest: int | None = None
    """The greatest timestamp among the records that have been read. Format 1 did not keep it."""
    skips: list[Span] = []

    @classmethod
    def first(cls, settings: Settings) -> "Manifest":
        return cls(Identity.of(settings), settings.model_parameters, settings.records.label_field, latest=-1)

    @property
    def offsets(self) -> dict[Partition, int]:
        return {
            (name, number): at for name, topic in self.topics.items() for number, at in topic.offsets.items()
        }

    @property
    def files(self) -> list[File]:
        return [segment.file for segment in self.segments] + self.join.files + self.journal

    @property
    def last_records(self) -> dict[Partition, LastRecord]:
        return {
            (name, n): last for name, progress in self.topics.items() for n, last in progress.last.items()
        }

    def encode(self) -> bytes:
        return pack({"version": VERSION, "manifest": msgspec.to_builtins(self, str_keys=True)})

    @classmethod
    def decode(cls, data: bytes) -> "Manifest":
        try:
            tree = unpack(data)
            if msgspec.convert(tree["version"], int) > VERSION:
                raise StateError("the state was written by a later version: upgrade stream-ecos")
            return msgspec.convert(tree["manifest"], cls, str_keys=True)
        except (ArchiveError, msgspec.ValidationError, KeyError) as error:
            raise Damaged(f"its manifest is unusable: {error}") from error
