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
from stream_ecos.service.checkpoints.generations import Generations, shard_name
from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import Damaged, Folder
from stream_ecos.service.kafka.survey import Survey
from stream_ecos.service.labels.joins import Joins, Partition, journal_chunks
from stream_ecos.service.labels.ledger import Changes
from stream_ecos.service.models.learners import label_type_of
from stream_ecos.service.models.models import Models
from stream_ecos.service.models.spool import Spool
from stream_ecos.service.records.record import Record, Source
from stream_ecos.service.records.shape import Shape
from stream_ecos.service.shards.pipeline import Context, Pipeline
from stream_ecos.service.shards.resuming import (
    apply_settings,
    apply_survey,
    check_identity,
    demand_fresh_start,
    lost_state,
)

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
    writing: Future[int] | None = None


class Shard:
    """One partition of each input topic, with a model per key; or, if `partition` is None, all of them."""

    def __init__(
        self, partition: int | None, generations: Generations, manifest: Manifest, context: Context
    ) -> None:
        settings, monitor = context.settings, context.monitor
        check_identity(manifest, settings)
        self.partition = partition
        self.name = shard_name(partition)
        self.generations = generations
        self.saved = _offsets(manifest, settings.kafka.inputs)
        """The offsets in the newest checkpoint."""
        self.draft: Draft | None = None
        self.checkpointed_at = time.monotonic()
        self._context = context
        self._manifest = copy.deepcopy(manifest)
        apply_settings(self._manifest, settings, context.accepted)
        self._moved = self._manifest != manifest
        self._survey: Survey | None = None
        self._catalogue = Catalogue(generations, manifest, verify=settings.checkpoint.keep)
        self.joins = Joins(settings.labels.horizon_seconds, monitor.unjoined)
        self.joins.replay(b"".join(generations.folder.blocks(file)) for file in self._manifest.journal)
        self.joins.clocks = {(topic, number): (now, last) for topic, number, now, last in manifest.clocks}
        self.shape = Shape(self._manifest.shape, context.decoder)
        self.models = Models(self._catalogue, context.first_model, settings, monitor)
        self.pipeline = Pipeline(context, self.models, self.joins)

    @classmethod
    def open(cls, partition: int | None, context: Context, committed: Collection[Partition]) -> "Shard":
        """Claim the shard and restore it. `committed` has the partitions that the group has offsets for."""
        settings = context.settings
        generations = Generations(Folder(settings.checkpoint.state).child(shard_name(partition)))
        generations.claim()
        problem = None
        try:
            if shard := generations.restore(lambda manifest: cls(partition, generations, manifest, context)):
                restored = {"shard": shard.name, "generation": shard._manifest.generation}
                log.info("Restored a checkpoint", extra=restored | {"models": len(shard.models.keys)})
                return shard
            if any(partition in (None, number) for _, number in committed):
                problem = lost_state(settings, generations.folder.location)
        except Damaged as error:
            problem = str(error)
        if problem:
            demand_fresh_start(context.accepted, problem)
        manifest = Manifest.first(settings)
        manifest.shape.label_type = settings.records.label_type or label_type_of(context.first_model)
        return cls(partition, generations, manifest, context)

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
        self.joins.max_bytes = self._context.settings.labels.max_megabytes * 2**20 / shards
        if changed:
            self._moved, self.checkpointed_at = True, -math.inf
        return changed

    def move_to(self, partition: Partition, offset: int) -> None:
        offsets = self._manifest.topics[partition[0]].offsets
        self._moved |= offsets[partition[1]] != offset
        offsets[partition[1]] = offset

    def prepare(self, sources: list[Source], deadline: float) -> int:
        """Bring the records' models into memory. Returns how many of the records there was time and room for."""
        if self.partition is None:
            return len(sources)
        return self.models.bring((source.key for source in sources), deadline)

    def consume(self, sources: list[Source]) -> None:
        """Process consecutive records of one partition."""
        partition = sources[0].topic, sources[0].partition
        self.joins.begin(min((now for p, now in self._clocks().items() if p != partition), default=math.inf))
        self._process(self.shape.admit(list(map(self._context.decoder.decode, sources))))
        self.move_to(partition, sources[-1].offset + 1)

    def release_held(self, everything: bool = False) -> None:
        """Process the first records, though too few have come to settle their shape."""
        if records := self.shape.release(everything):
            self.joins.begin(min(self._clocks().values()))
            self._process(records)
            self._moved = True

    def ahead(self) -> list[Partition]:
        """Partitions to pause, lest their records crowd the join before the slowest brings their partners."""
        if not self.joins.crowded or self._survey is None:
            return []
        clocks, ends = self._clocks(), self._survey.ends
        behind = [clocks[partition] for partition, offset in self.offsets.items() if offset < ends[partition]]
        return [partition for partition, now in clocks.items() if now > min(behind, default=math.inf)]

    def _clocks(self) -> dict[Partition, float]:
        """Each partition's record time. One with nothing left to read has reached the time of the survey."""
        clocks = {}
        for partition, offset in self.offsets.items():
            now = self.joins.clocks.get(partition, (-math.inf,))[0]
            idle = self._survey is not None and offset >= self._survey.ends[partition]
            clocks[partition] = max(now, self._survey.time * 1000) if self._survey and idle else now
        return clocks

    def _process(self, records: list[Record]) -> None:
        if self.shape.overruled:
            self.pipeline.overrule(self.shape.overruled)
            self.shape.overruled = []
        self.pipeline.process(records)

    @property
    def changed(self) -> bool:
        return self._moved or self.models.changed

    def begin_checkpoint(self, outputs: int) -> None:
        """Fix what the checkpoint will hold. `outputs` counts all that has been handed to the producer."""
        manifest = self._manifest
        manifest.parent = manifest.generation
        manifest.generation, manifest.written = self.generations.last + 1, time.time()
        manifest.shape, manifest.pending = self.shape.state(), len(self.joins.waiting.entries)
        manifest.clocks = [(*partition, *clock) for partition, clock in self.joins.clocks.items()]
        sizes = [file.size for file in manifest.journal] or [0]  # the first file holds whole tables
        stale = sum(sizes) > min(2 * self.joins.nbytes, 2 * sizes[0] + 2**20)
        if rewrite := stale or len(manifest.journal) >= _MAX_JOURNAL_FILES:
            manifest.journal = []
        self.models.freeze()
        self.checkpointed_at, self._moved = time.monotonic(), False
        self.draft = Draft(
            copy.deepcopy(manifest), self.joins.take_changes(rewrite), outputs, time.monotonic()
        )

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
        self._manifest.journal = draft.manifest.journal
        self.saved = _offsets(draft.manifest, self._context.settings.kafka.inputs)
        self.draft, self.models.frozen = None, Spool()
        return True

    def _write(self, draft: Draft) -> int:
        """Files first, then the manifest that names them, then clean-up. Returns the bytes written."""
        manifest, settings = draft.manifest, self._context.settings.checkpoint
        before = {*manifest.journal, *(segment.file for segment in self._catalogue.segments)}
        manifest.segments = self._catalogue.write(manifest.generation, self.models.frozen)
        if any(draft.joins):
            chunks = journal_chunks(draft.joins)
            manifest.journal.append(self.generations.write(manifest.generation, "labels", chunks))
        written = self.generations.publish(manifest)
        self.generations.clean_up(settings.keep, settings.keep_hourly)
        log.debug("Wrote a checkpoint", extra={"shard": self.name, "generation": manifest.generation})
        return written.size + sum(file.size for file in manifest.files if file not in before)


def _offsets(manifest: Manifest, topics: list[str]) -> dict[Partition, int]:
    return {
        (topic, number): offset
        for topic, progress in manifest.topics.items()
        if topic in topics
        for number, offset in progress.offsets.items()
    }
