"""Restoring a shard, feeding it records and checkpointing it."""

import copy
import logging
import math
import time
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass

from stream_ecos.service.background import in_background
from stream_ecos.service.checkpoints.catalogue import Catalogue
from stream_ecos.service.checkpoints.history import Checkpoints, shard_name
from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import Damaged, Folder
from stream_ecos.service.kafka.survey import Survey
from stream_ecos.service.labels.join import Join
from stream_ecos.service.labels.joins import journal_chunks
from stream_ecos.service.labels.ledger import Changes
from stream_ecos.service.models.learners import label_type_of
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.shards.admission import Admission
from stream_ecos.service.shards.pipeline import Context, Pipeline
from stream_ecos.service.shards.resuming import (
    apply_settings,
    apply_survey,
    check_identity,
    demand_fresh_start,
    lost_state,
)
from stream_ecos.service.stages import Message, Partition

log = logging.getLogger(__name__)
_MAX_JOURNAL_FILES = 64


@dataclass
class Draft:
    """A checkpoint under way."""

    manifest: Manifest
    joins: list[Changes]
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
        self._survey: Survey | None = None
        self._unsaved_since: float | None = None
        catalogue = Catalogue(checkpoints, manifest, verify=settings.checkpoint.keep)
        self.join = Join(settings, monitor.unjoined)
        self.join.replay(b"".join(checkpoints.folder.blocks(file)) for file in self._manifest.journal)
        self.join.clocks = {(topic, number): (now, last) for topic, number, now, last in manifest.clocks}
        self.admission = Admission(self._manifest.shape, context.decoder.decode)
        self.models = ShardModels(catalogue, context.first_model, settings, lambda: monitor.key_scores)
        self.pipeline = Pipeline(context, self.admission, self.join, self.models)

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
        manifest = Manifest.first(settings)
        known = label_type_of(context.first_model) if settings.model.task.has_classes else "number"
        manifest.shape.label_type = settings.records.label_type or known
        return cls(partition, checkpoints, manifest, context)

    @property
    def offsets(self) -> dict[Partition, int]:
        """The next offset to read from each partition."""
        return _offsets(self._manifest, self._context.settings.kafka.inputs)

    @property
    def repartitioned(self) -> bool:
        return self._manifest.repartitioned

    def follow(self, survey: Survey) -> bool:
        """Take in the broker's view of the topics. Returns whether the partitions to read have changed."""
        self._survey = survey
        changed = apply_survey(self._manifest, self.partition, survey, self._context.accepted)
        shards = 1 if self.partition is None else survey.topics[self._manifest.identity.topic].partitions
        self.join.max_bytes = self._context.settings.labels.max_megabytes * 2**20 / shards
        if changed:
            self._moved, self.checkpointed_at = True, -math.inf
        return changed

    def move_to(self, partition: Partition, offset: int) -> None:
        offsets = self._manifest.topics[partition[0]].offsets
        self._moved |= offsets[partition[1]] != offset
        offsets[partition[1]] = offset

    def prepare(self, messages: list[Message], deadline: float) -> int:
        """Bring the records' models into memory. Returns how many of the records there was time and room for."""
        if self.partition is None:
            return len(messages)
        return self.models.bring((message.key for message in messages), deadline)

    def consume(self, messages: list[Message]) -> None:
        """Process consecutive records of one partition."""
        partition = messages[0].topic, messages[0].partition
        self.join.begin(min((now for p, now in self._clocks().items() if p != partition), default=math.inf))
        self.pipeline.process(messages)
        self._unsaved_since = self._unsaved_since or time.monotonic()
        self.move_to(partition, messages[-1].offset + 1)

    def idle(self, to_the_end: bool = False) -> None:
        """Do what needs no new record. With `to_the_end` none will come, so those that are held settle the shape."""
        if self.admission.restoring or (to_the_end and self.admission.held):
            self.join.begin(min(self._clocks().values()))
            self.pipeline.process([], to_the_end)
            self._moved = True
        self.pipeline.take(self.join.idle())

    def ahead(self) -> list[Partition]:
        """Partitions to pause, lest their records crowd the join before the slowest brings their partners."""
        if not self.join.crowded or self._survey is None:
            return []
        clocks, ends = self._clocks(), self._survey.ends
        behind = [clocks[partition] for partition, offset in self.offsets.items() if offset < ends[partition]]
        return [partition for partition, now in clocks.items() if now > min(behind, default=math.inf)]

    def _clocks(self) -> dict[Partition, float]:
        """Each partition's record time. One with nothing left to read has reached the time of the survey."""
        clocks = {}
        for partition, offset in self.offsets.items():
            now = self.join.clocks.get(partition, (-math.inf,))[0]
            idle = self._survey is not None and offset >= self._survey.ends[partition]
            clocks[partition] = max(now, self._survey.time * 1000) if self._survey and idle else now
        return clocks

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
        manifest.shape, manifest.pending = self.admission.state(), len(self.join.waiting.entries)
        manifest.clocks = [(*partition, *clock) for partition, clock in self.join.clocks.items()]
        sizes = [file.size for file in manifest.journal] or [0]  # the first file holds whole tables
        stale = sum(sizes) > min(2 * self.join.nbytes, 2 * sizes[0] + 2**20)
        if rewrite := stale or len(manifest.journal) >= _MAX_JOURNAL_FILES:
            manifest.journal = []
        self.models.freeze()
        self.checkpointed_at, self._moved = time.monotonic(), False
        changes = self.join.take_changes(rewrite)
        self.draft = Draft(copy.deepcopy(manifest), changes, outputs, time.monotonic(), self._unsaved_since)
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
        self._manifest.journal, self._manifest.segments = draft.manifest.journal, draft.manifest.segments
        self.saved = _offsets(draft.manifest, self._context.settings.kafka.inputs)
        self.draft = None
        return True

    def _write(self, draft: Draft) -> int:
        """Files first, then the manifest that names them, then clean-up. Returns the bytes written."""
        manifest, settings = draft.manifest, self._context.settings.checkpoint
        before = set(manifest.files)
        manifest.segments = self.models.write(manifest.generation)
        if any(draft.joins):
            chunks = journal_chunks(draft.joins)
            manifest.journal.append(self.checkpoints.write(manifest.generation, "labels", chunks))
        written = self.checkpoints.publish(manifest)
        self.checkpoints.clean_up(settings.keep, settings.keep_hourly)
        log.debug("Wrote a checkpoint", extra={"shard": self.name, "generation": manifest.generation})
        return written.size + sum(file.size for file in manifest.files if file not in before)


def _offsets(manifest: Manifest, topics: list[str]) -> dict[Partition, int]:
    return {
        (topic, number): offset
        for topic, progress in manifest.topics.items()
        if topic in topics
        for number, offset in progress.offsets.items()
    }
