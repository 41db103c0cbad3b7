"""Looking into saved state, and turning it back."""

import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from stream_ecos.learners.contract import Learner
from stream_ecos.service.checkpoints.catalogue import Catalogue
from stream_ecos.service.checkpoints.history import Checkpoints, shards_in
from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import Folder, StateError
from stream_ecos.service.metrics.text import key_text
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.stages import Key
from stream_ecos.tuning.settings import TuningSettings


def inspect_state(state: str) -> dict[str, Any]:
    """The models and offsets that a daemon would start from."""
    report: dict[str, Any] = {"models": [], "shards": []}
    for name, checkpoints in _shards(state).items():
        manifest, catalogue = _restore(checkpoints)
        report |= msgspec.structs.asdict(manifest.identity)
        report["models"] += [_describe(catalogue, key) | {"shard": name} for key in catalogue.places]
        offsets = {
            f"{t}:{n}": at for t, progress in manifest.topics.items() for n, at in progress.offsets.items()
        }
        report["shards"].append(
            {
                "shard": name,
                "generation": manifest.generation,
                "written": _iso(manifest.written),
                "offsets": offsets,
                "pending": manifest.pending,
                "generations": sorted(checkpoints.lineage()),
            }
        )
    report["models"].sort(key=lambda model: model["key"] or "")
    return report


def export_model(state: str, key: str | None = None, generation: int | None = None) -> Learner:
    """A model from a checkpoint. `key` is written as `inspect_state` gives it."""
    keys: list[str | None] = []
    found = []
    for checkpoints in _shards(state).values():
        _, catalogue = _restore(checkpoints)
        found += [(checkpoints, catalogue, stored) for stored in catalogue.places if key_text(stored) == key]
        keys += map(key_text, catalogue.places)
    if key is None and len(found) > 1:
        raise StateError(
            f"{state} has no one model: records without a key made one in each of {len(found)} shards"
        )
    if found:
        checkpoints, catalogue, stored = max(found, key=lambda home: _live(*home[1:]).saved)
        if generation is not None:
            _, catalogue = _restore(checkpoints, generation)
            if stored not in catalogue.places:
                raise StateError(f"generation {generation} is from before this model began")
        return _live(catalogue, stored).tuner.model
    if not any(keys):
        raise StateError(f"{state} holds {'one model, without a key' if keys else 'no model yet'}")
    examples = ", ".join(map(repr, sorted(filter(None, keys))[:5]))
    problem = "a model for each key" if key is None else f"no model for {key!r}"
    raise StateError(f"{state} has {problem}: give --key, as in {examples}")


def rollback(state: str, generation: int | None = None, shard: str | None = None) -> list[str]:
    """Make an earlier generation the newest, offsets and all. Returns a line for each shard."""
    shards = _shards(state)
    if shard is not None:
        if shard not in shards:
            raise StateError(f"{state} has no shard {shard!r}, only {', '.join(shards)}")
        shards = {shard: shards[shard]}
    if generation is not None and len(shards) > 1:
        raise StateError(f"each shard counts its own generations: give --shard, one of {', '.join(shards)}")
    targets = {}
    for name, checkpoints in shards.items():
        targets[name], _ = _restore(checkpoints, _previous(checkpoints) if generation is None else generation)
    lines = []
    for name, manifest in targets.items():
        shards[name].claim()
        number = max(shards[name].lineage()) + 1
        shards[name].publish(msgspec.structs.replace(manifest, generation=number, written=time.time()))
        lines.append(
            f"{name}: generation {manifest.generation}, of {_iso(manifest.written)}, is now generation {number}"
        )
    return lines


def _previous(checkpoints: Checkpoints) -> int:
    """Not merely the next lower number, which after a rollback is the generation that was undone."""
    parent = _restore(checkpoints)[0].parent
    if earlier := [number for number in checkpoints.lineage() if number <= parent]:
        return earlier[0]
    raise StateError(f"{checkpoints.folder.location} has no earlier generation to go back to")


def _shards(state: str) -> dict[str, Checkpoints]:
    shards = {
        name: checkpoints for name, checkpoints in shards_in(Folder(state)).items() if checkpoints.lineage()
    }
    if not shards:
        raise StateError(f"{state} holds no checkpoint")
    return shards


def _restore(checkpoints: Checkpoints, generation: int | None = None) -> tuple[Manifest, Catalogue]:
    restored = checkpoints.restore(partial(_load, checkpoints), generation)
    assert restored is not None
    return restored


def _load(checkpoints: Checkpoints, manifest: Manifest) -> tuple[Manifest, Catalogue]:
    for file in manifest.join.files + manifest.journal:
        checkpoints.folder.verify(file)
    return manifest, Catalogue(checkpoints, manifest, verify=manifest.generation)


def _live(catalogue: Catalogue, key: Key) -> LiveModel:
    return LiveModel.decode(catalogue.read(key), TuningSettings())


def _describe(catalogue: Catalogue, key: Key) -> dict[str, Any]:
    tuner = _live(catalogue, key).tuner
    return {
        "key": key_text(key),
        "learned": tuner.model.n_learned,
        "nodes": tuner.model.n_nodes,
        "version": tuner.version,
        "parameters": tuner.model.parameters,
        "decisions": list(tuner.decisions),
    }


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
