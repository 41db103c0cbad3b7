"""Making an earlier checkpoint the newest."""

from msgspec.structs import replace

from stream_ecos.service.checkpoints.history import Checkpoints
from stream_ecos.service.checkpoints.manifest import Manifest, Progress
from stream_ecos.service.checkpoints.spans import Span, iso
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.operations.saved import publish_as_newest, restore, saved_shards


def rollback(
    state: str,
    generation: int | None = None,
    shard: str | None = None,
    skip: Span | None = None,
    before: Span | None = None,
) -> list[str]:
    """Go back, offsets and all: to `generation`, or to before a span. Returns a line for each shard.

    The records of `skip` are never learned again, and those of `before` are.
    """
    shards = saved_shards(state)
    if shard is not None:
        if shard not in shards:
            raise StateError(f"{state} has no shard {shard!r}, only {', '.join(shards)}")
        shards = {shard: shards[shard]}
    if generation is not None and len(shards) > 1:
        raise StateError(f"each shard counts its own generations: give --shard, one of {', '.join(shards)}")
    if not (spans := [span for span in (skip, before) if span]):
        targets = {
            name: restore(one, _previous(one) if generation is None else generation)[0]
            for name, one in shards.items()
        }
    else:
        targets = {name: _clear_of(one, generation, skip, before) for name, one in shards.items()}
        if (
            any(span.by == "offset" for span in spans)
            and sum(len(manifest.offsets) for manifest in targets.values()) > 1
        ):
            raise StateError("each partition counts its own offsets, and there are several: give times")
    lines = []
    for name, manifest in targets.items():
        shards[name].claim()
        number = publish_as_newest(shards[name], manifest)
        origin = f"generation {manifest.generation}, of {iso(manifest.written)}, is"
        if not manifest.generation:
            origin = "no generation that early is kept, so all is learned again: the empty start is"
        lines.append(f"{name}: {origin} now generation {number}{f', and skips {skip}' if skip else ''}")
    return lines


def _previous(checkpoints: Checkpoints) -> int:
    """Not merely the next lower number, which after a rollback is the generation that was undone."""
    parent = restore(checkpoints)[0].parent
    if earlier := [number for number in checkpoints.lineage() if number <= parent]:
        return earlier[0]
    raise StateError(f"{checkpoints.folder.location} has no earlier generation to go back to")


def _clear_of(
    checkpoints: Checkpoints, generation: int | None, skip: Span | None, before: Span | None
) -> Manifest:
    """The newest checkpoint that has learned nothing from these spans, nor from those that are skipped already."""
    newest = restore(checkpoints)[0]
    skips = list(dict.fromkeys(filter(None, [*newest.skips, skip])))
    spans = [*skips, before] if before else skips
    if generation is not None:
        if not _is_clear(target := restore(checkpoints, generation)[0], spans):
            raise StateError(
                f"generation {generation} has read records of that time or offset: leave out --to"
            )
        return replace(target, skips=skips)
    number = newest.generation
    for _, manifest in checkpoints.manifests():
        if manifest.generation <= number:
            if _is_clear(manifest, spans):
                return replace(restore(checkpoints, manifest.generation)[0], skips=skips)
            number = manifest.parent
    return _empty_start(newest, skips)


def _is_clear(manifest: Manifest, spans: list[Span]) -> bool:
    latest = {
        "timestamp": round(manifest.written * 1000) if manifest.latest is None else manifest.latest,
        "offset": max(manifest.offsets.values(), default=0) - 1,
    }
    return all(span in manifest.skips or latest[span.by] < span.first for span in spans)


def _empty_start(newest: Manifest, skips: list[Span]) -> Manifest:
    """It reads from where the state began, so the daemon stops if the topic no longer goes back that far."""
    topics = {
        name: Progress(
            progress.id,
            progress.partitions,
            {number: newest.origins.get(name, {}).get(number, 0) for number in progress.offsets},
        )
        for name, progress in newest.topics.items()
    }
    start = Manifest(newest.identity, newest.parameters, newest.label_field, topics=topics)
    return replace(start, origins=newest.origins, skips=skips, latest=-1, repartitioned=newest.repartitioned)
