"""Restoring a shard, feeding it records and checkpointing it."""

import copy
import logging
import math
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from stream_ecos.errors import InputError
from stream_ecos.service.background import in_background
from stream_ecos.service.checkpoints.catalogue import Catalogue
from stream_ecos.service.checkpoints.history import Checkpoints, shard_name
from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import Damaged, Folder
from stream_ecos.service.kafka.snapshot import TopicsSnapshot
from stream_ecos.service.labels.backlog import Backlog
from stream_ecos.service.labels.join import Join
from stream_ecos.service.labels.migration import migrate
from stream_ecos.service.labels.store import JoinDraft, WaitingStore
from stream_ecos.service.models.learners import label_type_of
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.settings import StateConflict
from stream_ecos.service.settings.label import with_type
from stream_ecos.service.shards.admission import Admission
from stream_ecos.service.shards.pipeline import Context, Pipeline
from stream_ecos.service.shards.resuming import (
    apply_settings,
    apply_snapshot,
    changed_parameters,
    check_identity,
    demand_fresh_start,
    lost_state,
)
from stream_ecos.service.stages import Label, LastRecord, Message, Partition

log = logging.getLogger(__name__)


@dataclass
class Draft:
    """A checkpoint under way."""

    manifest: Manifest
    join: JoinDraft
    outputs: int
    """How many outputs must be confirmed before it may be written."""
    began: float
    unsaved_since: float | None
    """When the oldest record that it will be the first to hold was read."""
    writing: Future[int] | None = None


class Shard:
    """One partition of each input topic, with a model per key; or, if `partition` is None, all of them."""

    def __init__(
        self, partition: int | None, checkpoints: Checkpoints, manifest: Manifest, context: Context
    ) -> None:
        settings, monitor = context.settings, context.monitor
        check_identity(manifest, settings)
        self.partition = partition
        self.name = shard_name(partition)
        self.checkpoints = checkpoints
        self.saved = _offsets(manifest, settings.kafka.inputs)
        """The offsets in the newest checkpoint."""
        self.draft: Draft | None = None
        self.checkpointed_at = time.monotonic()
        self._context = context
        self._manifest = copy.deepcopy(manifest)
        apply_settings(self._manifest, settings, context.accepted)
        self._moved = self._manifest != manifest
        if not manifest.segments and not self._manifest.shape.label_type and settings.model.task.supervised:
            classified = settings.model.task.has_classes
            self._manifest.shape.label_type = label_type_of(context.first_model) if classified else "number"
        if manifest.latest is None:
            self._manifest.latest = round(1000 * manifest.written)
        self._snapshot: TopicsSnapshot | None = None
        self._unsaved_since: float | None = None
        catalogue = Catalogue(checkpoints, manifest, verify=settings.checkpoint.keep)
        self.admission = Admission(self._manifest.shape, context.decoder.decode)
        self.models = ShardModels(catalogue, context.first_model, settings, lambda: monitor.key_scores)
        self._configure(changed_parameters(manifest, settings))
        self.join = self._open_join()
        self.backlog = Backlog((), None)
        self.pipeline = Pipeline(context, self.admission, self.join, self.models)

    def _configure(self, names: list[str]) -> None:
        first = self._context.first_model.parameters
        try:
            if changed := {name: first[name] for name in names if name in first}:
                self.models.configure(changed)
        except InputError as error:
            raise StateConflict(f"model.parameters cannot be given to the saved models: {error}") from error

    def _open_join(self) -> Join:
        context, manifest, folder = self._context, self._manifest, self.checkpoints.folder
        store = WaitingStore(folder, manifest.join)
        if manifest.journal:
            journal = (b"".join(folder.blocks(file)) for file in manifest.journal)
            manifest.join.flow.labels = migrate(
                store, journal, (manifest.identity.topic, self.partition or 0)
            )
            manifest.journal = []
        join = Join(
            context.settings,
            store,
            manifest.join,
            self._default_label,
            context.decoder,
            context.labels,
        )
        join.labels.keyless_rows = lambda: None in self.models.keys
        return join

    def _default_label(self) -> Label | None:
        return with_type(self._context.settings.labels.default, self.admission.settled["label_type"])

    @classmethod
    def open(cls, partition: int | None, context: Context, committed: Collection[Partition]) -> "Shard":
        """Claim the shard and restore it. `committed` has the partitions that the group has offsets for."""
        settings = context.settings
        checkpoints = Checkpoints(Folder(settings.checkpoint.state).child(shard_name(partition)))
        checkpoints.claim()
        problem = None
        try:
            if shard := checkpoints.restore(lambda manifest: cls(partition, checkpoints, manifest, context)):
                restored = {"shard": shard.name, "generation": shard._manifest.generation}
                log.info("Restored a checkpoint", extra=restored | {"models": len(shard.models.keys)})
                context.monitor.restored(shard._manifest.written)
                return shard
            if any(partition in (None, number) for _, number in committed):
                problem = lost_state(settings, checkpoints.folder.location)
        except Damaged as error:
            problem = str(error)
        if problem:
            demand_fresh_start(context.accepted, problem)
        return cls(partition, checkpoints, Manifest.first(settings), context)

    @property
    def offsets(self) -> dict[Partition, int]:
        """The next offset to read from each partition."""
        return _offsets(self._manifest, self._context.settings.kafka.inputs)

    @property
    def repartitioned(self) -> bool:
        return self._manifest.repartitioned

    @property
    def has_siblings(self) -> bool:
        """Whether other shards share the topic's keys with this one."""
        progress = self._manifest.topics.get(self._manifest.identity.topic)
        return self.partition is not None and (progress is None or progress.partitions > 1)

    def follow(self, snapshot: TopicsSnapshot) -> bool:
        """Take in the broker's view of the topics. Returns whether the partitions to read have changed."""
        self._snapshot, known = snapshot, self.offsets
        changed = apply_snapshot(self._manifest, self.partition, snapshot, self._context.accepted)
        shards = 1 if self.partition is None else snapshot.topics[self._manifest.identity.topic].partitions
        self.join.room.share_limits(shards)
        for (topic, number), offset in self.offsets.items():
            if (topic, number) not in known:  # one without a leader at the first start comes later
                self._manifest.origins.setdefault(topic, {})[number] = offset
        if changed:
            self._moved, self.checkpointed_at = True, -math.inf
        return changed

    @property
    def last_records(self) -> dict[Partition, LastRecord]:
        return self._manifest.last_records

    def skip_to(self, partition: Partition, offset: int) -> None:
        """Go on at an offset that does not follow from the last record."""
        self._manifest.topics[partition[0]].last.pop(partition[1], None)
        self.move_to(partition, offset)

    def move_to(self, partition: Partition, offset: int) -> None:
        offsets = self._manifest.topics[partition[0]].offsets
        self._moved |= offsets[partition[1]] != offset
        offsets[partition[1]] = offset

    def prepare(self, messages: list[Message], deadline: float) -> int:
        """Bring the records' models into memory. Returns how many of the records there was time and room for."""
        if self.partition is None:
            return len(messages)
        return self.models.bring((message.key for message in messages), deadline)

    def read_afresh(self) -> dict[Partition, int]:
        """Forget the records that were fetched but not consumed. Returns the offsets to read from."""
        self.backlog = Backlog(self.offsets, self._context.settings.kafka.labels_topic)
        return self.offsets

    def consume(self, messages: list[Message]) -> None:
        """Process the next records of the shard's partitions."""
        self.join.room.in_order = self.backlog.whole
        manifest, wanted = self._manifest, messages
        for span in manifest.skips:
            wanted = span.without(wanted)
        self.pipeline.process(wanted)
        self._context.monitor.count("skipped", len(messages) - len(wanted))
        manifest.latest = max(manifest.latest or 0, *map(attrgetter("timestamp"), messages))
        self._unsaved_since = self._unsaved_since or time.monotonic()
        for partition, last in self.backlog.remove(messages).items():
            self._manifest.topics[last.topic].last[last.partition] = LastRecord.of(last)
            self.move_to(partition, last.offset + 1)

    def idle(self, to_the_end: bool = False) -> None:
        """Do what needs no new record. With `to_the_end` none will come, so those that are held settle the shape."""
        if self.admission.restoring or (to_the_end and self.admission.held):
            self.pipeline.process([], to_the_end)
            self._moved = True
        snapshot, waiting = self._snapshot, self.join.room.rows
        if waiting and snapshot and self.has_reached(snapshot.ends, snapshot.offline):
            self.pipeline.take(self.join.idle(snapshot.time, to_the_end))
            self._moved |= self.join.room.rows != waiting

    def has_reached(self, ends: Mapping[Partition, int], unknown: Collection[Partition]) -> bool:
        """Whether each of its partitions is read up to its end. `unknown` has those whose end is not known."""
        if any(self.partition in (None, number) for _, number in unknown):
            return False
        return all(offset >= ends.get(partition, 0) for partition, offset in self.offsets.items())

    @property
    def unsaved_seconds(self) -> float:
        since = (self.draft and self.draft.unsaved_since) or self._unsaved_since
        return 0.0 if since is None else time.monotonic() - since

    @property
    def changed(self) -> bool:
        return self._moved or self.models.changed

    def begin_checkpoint(self, outputs: int) -> None:
        """Fix what the checkpoint will hold. `outputs` counts all that has been handed to the producer."""
        manifest = self._manifest
        manifest.parent = manifest.generation
        manifest.generation, manifest.written = self.checkpoints.last + 1, time.time()
        manifest.shape, manifest.pending = self.admission.state(), self.join.room.pending
        self.models.freeze()
        self.checkpointed_at, self._moved = time.monotonic(), False
        join = self.join.freeze()
        self.draft = Draft(copy.deepcopy(manifest), join, outputs, time.monotonic(), self._unsaved_since)
        self._unsaved_since = None

    def continue_checkpoint(self, confirmed: int, seconds: float) -> bool:
        """Spend at most about `seconds` on it. Returns True once, when it is durable."""
        draft = self.draft
        if draft is None:
            return False
        if draft.writing is None and self.models.pack(seconds) and confirmed >= draft.outputs:
            draft.writing = in_background(self._write, draft)
        if draft.writing is None or not draft.writing.done():
            return False
        self._context.monitor.checkpointed(time.monotonic() - draft.began, draft.writing.result())
        self._manifest.join, self._manifest.segments = draft.manifest.join, draft.manifest.segments
        self.join.room.store.saved(draft.join, draft.manifest.join)
        self.saved = _offsets(draft.manifest, self._context.settings.kafka.inputs)
        self.draft = None
        return True

    def _write(self, draft: Draft) -> int:
        """Files first, then the manifest that names them, then clean-up. Returns the bytes written."""
        manifest, settings = draft.manifest, self._context.settings.checkpoint
        before = set(manifest.files)
        manifest.segments = self.models.write(manifest.generation)
        manifest.join = draft.join.write(partial(self.checkpoints.write, manifest.generation))
        written = self.checkpoints.publish(manifest)
        self.checkpoints.clean_up(settings.keep, settings.keep_hourly, self.join.room.max_bytes / 2)
        log.debug("Wrote a checkpoint", extra={"shard": self.name, "generation": manifest.generation})
        return written.size + sum(file.size for file in manifest.files if file not in before)


def _offsets(manifest: Manifest, topics: list[str]) -> dict[Partition, int]:
    return {partition: offset for partition, offset in manifest.offsets.items() if partition[0] in topics}
