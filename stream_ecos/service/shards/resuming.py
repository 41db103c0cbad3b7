"""Whether a checkpoint still fits the settings and the topics. If not, the cause and the way out."""

from collections.abc import Collection

import msgspec

from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.service.checkpoints.history import shards_in
from stream_ecos.service.checkpoints.manifest import Identity, Manifest, Progress
from stream_ecos.service.checkpoints.store import Folder
from stream_ecos.service.kafka.snapshot import TopicsSnapshot
from stream_ecos.service.settings import Accept, Settings, StateConflict


def check_state(settings: Settings) -> Manifest | None:
    """Refuse state that belongs to something else, before claiming it. Returns one of its manifests."""
    for checkpoints in shards_in(Folder(settings.checkpoint.state)).values():
        for _, manifest in checkpoints.manifests():
            check_identity(manifest, settings)
            return manifest
    return None


def lost_state(settings: Settings, location: str) -> str:
    return (
        f"group {settings.kafka.group_id} has read this topic before, but there is no checkpoint in {location}: "
        "every instance needs the same --state"
    )


def demand_fresh_start(accepted: Collection[Accept], problem: str) -> None:
    Accept.MISSING_STATE.demand(accepted, problem, "learn afresh from kafka.start")


def check_identity(manifest: Manifest, settings: Settings) -> None:
    saved, given = msgspec.structs.asdict(manifest.identity), msgspec.structs.asdict(Identity.of(settings))
    for name, value in saved.items():
        if value != given[name]:
            setting = f"{'kafka' if name in ('topic', 'group') else 'model'}.{name}"
            raise StateConflict(
                f"the state in {settings.checkpoint.state} was made with {setting} {value!r}, not "
                f"{given[name]!r}. Go back to that, or give another --state"
            )


def changed_parameters(manifest: Manifest, settings: Settings) -> list[str]:
    """Spelling out a default is no change, unless it overrides a base model's."""
    defaults = {} if settings.model.base else LEARNERS[settings.model.learner].defaults
    before, now = defaults | manifest.parameters, defaults | settings.model_parameters
    return [name for name in before | now if before.get(name) != now.get(name)]


def apply_settings(manifest: Manifest, settings: Settings, accepted: Collection[Accept]) -> None:
    if manifest.label_field != (field := settings.records.label_field):
        cause = f"records.label_field is {field!r}, but the checkpoint has learned {manifest.label_field!r}"
        Accept.CHANGED_SETTINGS.demand(accepted, cause, "keep the model and take this for the same label")
        manifest.label_field = field
    if changed_parameters(manifest, settings):
        Accept.CHANGED_SETTINGS.demand(
            accepted,
            f"model.parameters and records.kinds give {settings.model_parameters}, but the checkpoint was made with "
            f"{manifest.parameters}",
            "give the changed ones to every model, which keeps what it has learned",
        )
        manifest.parameters = settings.model_parameters
    for aspect, name in (("width", "vector_length"), ("label_type", "label_type")):
        saved, given = getattr(manifest.shape, aspect), getattr(settings.records, name)
        if given is not None and saved != given:
            if saved is not None:
                cause = f"records.{name} is {given!r}, but the checkpoint has {saved!r}"
                Accept.CHANGED_SETTINGS.demand(accepted, cause, "keep the model and take the new records")
                manifest.join.outdated = True
            setattr(manifest.shape, aspect, given)


def apply_snapshot(
    manifest: Manifest, partition: int | None, snapshot: TopicsSnapshot, accepted: Collection[Accept]
) -> bool:
    """Bring the manifest's topics in line with the broker's. Returns whether anything changed."""
    changed = False
    for name, topic in snapshot.topics.items():
        saved = manifest.topics.get(name, Progress(topic.id, topic.partitions, {}))
        offsets, last = dict(saved.offsets), saved.last
        if saved.id and topic.id and saved.id != topic.id:
            cause = f"topic {name} was deleted and created again, so the checkpoint's offsets mean nothing"
            Accept.NEW_TOPIC.demand(accepted, cause, "keep the model and read the new topic from its start")
            offsets, last = {n: snapshot.earliest[name, n] for n in offsets if n < topic.partitions}, {}
        if partition is not None and saved.partitions != topic.partitions:
            Accept.CHANGED_PARTITIONS.demand(
                accepted,
                f"topic {name} had {saved.partitions} partitions and now has {topic.partitions}, so keys "
                "no longer arrive where their models are",
                "start a new model for each key that has moved",
            )
            manifest.repartitioned = True
        numbers = [number for number in range(topic.partitions) if partition in (None, number)]
        for number in set(numbers) - offsets.keys():
            if number >= saved.partitions:  # it was added later, so all that it holds is new
                offsets[number] = snapshot.earliest[name, number]
            elif (name, number) in snapshot.starts:
                offsets[number] = snapshot.starts[name, number]
        offsets = {number: offsets[number] for number in numbers if number in offsets}
        progress = Progress(topic.id or saved.id, topic.partitions, offsets, last)
        changed |= progress != manifest.topics.get(name)
        manifest.topics[name] = progress
    return changed
