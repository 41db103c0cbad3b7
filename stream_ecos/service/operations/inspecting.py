"""Looking into a saved state, and copying a model out of it."""

from typing import Any

import msgspec

from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.learners.contract import Learner
from stream_ecos.rows.limits import MAX_COLUMNS
from stream_ecos.service.checkpoints.catalogue import Catalogue
from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.spans import iso
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.metrics.keys import KeyScores
from stream_ecos.service.metrics.text import key_query, key_text
from stream_ecos.service.operations.saved import restore, saved_model, saved_shards


def inspect_state(state: str) -> dict[str, Any]:
    """The models and offsets that a daemon would start from."""
    report: dict[str, Any] = {"models": [], "shards": []}
    for name, checkpoints in saved_shards(state).items():
        manifest, catalogue = restore(checkpoints)
        report |= msgspec.structs.asdict(manifest.identity)
        report["models"] += [model | {"shard": name} for model in _models(manifest, catalogue)]
        report["shards"].append(
            {
                "shard": name,
                "generation": manifest.generation,
                "written": iso(manifest.written),
                "offsets": {f"{topic}:{number}": at for (topic, number), at in manifest.offsets.items()},
                "pending": manifest.pending,
                "skipped": list(map(str, manifest.skips)),
                "generations": sorted(checkpoints.lineage()),
            }
        )
    report["models"].sort(key=lambda model: model["key"] or "")
    return report


def _models(manifest: Manifest, catalogue: Catalogue) -> list[dict[str, Any]]:
    scores = KeyScores(LEARNERS[manifest.identity.learner].task)
    scores.restore(catalogue.places, [entry.scores for _, entry in catalogue.places.values()])
    qualities = {summary.pop("query"): summary for summary in scores.worst(len(catalogue.places))}
    described = []
    for key in catalogue.places:
        live, quality = saved_model(catalogue, key), qualities[key_query(key)]
        described.append(
            {
                "key": quality.pop("key"),
                "learned": live.model.n_learned,
                "nodes": live.model.n_nodes,
                "version": live.version,
                "quality": quality,
                "kinds": {str(name): kind for name, kind in live.model.reading.kinds.items()},
                "parameters": live.model.parameters,
                "decisions": live.decisions,
            }
        )
    return described


def export_model(state: str, key: str | None = None, generation: int | None = None) -> Learner:
    """A model from a checkpoint. `key` is written as `inspect_state` gives it."""
    keys: list[str | None] = []
    found = []
    for checkpoints in saved_shards(state).values():
        _, catalogue = restore(checkpoints)
        found += [(checkpoints, catalogue, stored) for stored in catalogue.places if key_text(stored) == key]
        keys += map(key_text, catalogue.places)
    if key is None and len(found) > 1:
        raise StateError(
            f"{state} has no one model: records without a key made one in each of {len(found)} shards"
        )
    if found:
        checkpoints, catalogue, stored = max(found, key=lambda home: saved_model(*home[1:]).saved)
        if generation is not None:
            _, catalogue = restore(checkpoints, generation)
            if stored not in catalogue.places:
                raise StateError(f"generation {generation} is from before this model began")
        model = saved_model(catalogue, stored).model
        model.reading.max_columns = MAX_COLUMNS  # `records.max_features` is the daemon's own limit
        return model
    if not any(keys):
        raise StateError(f"{state} holds {'one model, without a key' if keys else 'no model yet'}")
    examples = ", ".join(map(repr, sorted(filter(None, keys))[:5]))
    problem = "a model for each key" if key is None else f"no model for {key!r}"
    raise StateError(f"{state} has {problem}: give --key, as in {examples}")
