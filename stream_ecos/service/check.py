"""Trying the settings against the broker and the state store, and leaving both as they were."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.checkpoints.history import shards_in
from stream_ecos.service.checkpoints.store import Folder
from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.continuity import Position
from stream_ecos.service.kafka.errors import BrokerError
from stream_ecos.service.kafka.inspector import Inspector, inspecting
from stream_ecos.service.kafka.membership import demand_equal_partitions
from stream_ecos.service.kafka.snapshot import TopicsSnapshot
from stream_ecos.service.models.learners import first_model
from stream_ecos.service.records.documents import open_registry
from stream_ecos.service.scratch import local_path
from stream_ecos.service.settings import Accept, Settings
from stream_ecos.service.shards.output_claim import check_output
from stream_ecos.service.shards.resuming import (
    apply_settings,
    apply_snapshot,
    check_state,
    demand_fresh_start,
    lost_state,
)
from stream_ecos.service.stages import Partition

_CONNECT_MS = 4000


@dataclass(frozen=True)
class Finding:
    ok: bool
    text: str


def check(settings: Settings) -> list[Finding]:
    with ExitStack() as stack:
        checks = _Checks(settings)
        findings = [_attempt(partial(checks.connection, stack))]
        if inspector := checks.inspector:
            outputs = (partial(inspector.output, name) for name in settings.kafka.outputs)
            findings += [_attempt(partial(checks.inputs, inspector)), _attempt(inspector.group)]
            findings += [*map(_attempt, outputs), _attempt(checks.sole_writer)]
        if settings.registry.url:
            findings.append(_attempt(checks.registry))
        return [*findings, *map(_attempt, [checks.state, checks.model])]


def _attempt(look: Callable[[], str]) -> Finding:
    try:
        return Finding(True, look())
    except StreamEcosError as error:
        return Finding(False, str(error))


@dataclass
class _Checks:
    """Each returns what it found, or raises. The state is held against what the broker has said by then."""

    settings: Settings
    inspector: Inspector | None = None
    snapshot: TopicsSnapshot | None = None

    def connection(self, stack: ExitStack) -> str:
        kafka = self.settings.kafka
        self.inspector = stack.enter_context(inspecting(kafka))
        return f"connected to {kafka.brokers} ({kafka.security_protocol})"

    def inputs(self, inspector: Inspector) -> str:
        snapshot = self.snapshot = inspector.inputs()
        demand_equal_partitions(snapshot, self.settings)
        if snapshot.offline:
            raise BrokerError(snapshot.describe_offline())
        lines = []
        for name, topic in snapshot.topics.items():
            held = sum(snapshot.ends[name, n] - snapshot.earliest[name, n] for n in range(topic.partitions))
            lines.append(f"topic {name} has {topic.partitions} partition(s) and about {held} record(s)")
        return "; ".join(lines)

    def sole_writer(self) -> str:
        check_output(self.settings, Clients(self.settings.kafka, timeout_ms=_CONNECT_MS), accepted=())
        return f"no other model answers in topic {self.settings.kafka.predictions}"

    def state(self) -> str:
        settings, location = self.settings, self.settings.checkpoint.state
        _try_writing(location)
        if (manifest := check_state(settings)) is None:
            if self.inspector and self.inspector.has_committed():
                demand_fresh_start((), lost_state(settings, location))
            return f"{location} holds no checkpoint yet"
        apply_settings(manifest, settings, accepted=())
        if self.snapshot:
            apply_snapshot(manifest, 0 if settings.model.per == "key" else None, self.snapshot, accepted=())
        if self.inspector and self.snapshot:
            for gap in self.inspector.gaps(_saved_positions(location, self.snapshot)):
                Accept.LOST_OFFSETS.demand((), gap.cause, gap.way_out)
        return f"{location} holds a checkpoint that fits"

    def registry(self) -> str:
        if registry := open_registry(self.settings):
            registry.probe()
        return f"the registry at {self.settings.registry.url} answers"

    def model(self) -> str:
        return f"new models are a {type(first_model(self.settings)).__name__}"


def _saved_positions(location: str, snapshot: TopicsSnapshot) -> dict[Partition, Position]:
    return {
        (name, number): (offset, progress.last.get(number))
        for checkpoints in shards_in(Folder(location)).values()
        for _, manifest in islice(checkpoints.manifests(), 1)
        for name, progress in manifest.topics.items()
        for number, offset in progress.offsets.items()
        if (name, number) in snapshot.ends
    }


def _try_writing(location: str) -> None:
    """Write a file and remove it. A local folder that is still to be made is tried where it would be."""
    if local := local_path(location):
        location = str(next(folder for folder in (local, *local.parents) if folder.exists()))
    folder, name = Folder(location), f"{uuid.uuid4()}.check"
    folder.write(name, [b"\n"])
    folder.remove([name])
