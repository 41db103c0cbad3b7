"""Taking keys, classes or features out of a saved state."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from stream_ecos.service.checkpoints.catalogue import Catalogue, Entry
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.metrics.text import key_text
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.models.spool import Spool
from stream_ecos.service.operations.saved import publish_as_newest, restore, saved_model, saved_shards
from stream_ecos.service.settings.label import with_type
from stream_ecos.service.stages import Key

_Thing = tuple[str, str]
"""`key`, `class` or `feature`, and its name."""


def forget(
    state: str, keys: Sequence[str] = (), classes: Sequence[str] = (), features: Sequence[str] = ()
) -> list[str]:
    """Write a checkpoint without these. Given with classes or features, `keys` only say which models to change.

    Nothing is written unless each of them is found. Returns a line for each.
    """
    shards, plans = saved_shards(state), []
    things = [("class", label) for label in classes] + [("feature", name) for name in features]
    found = Counter(dict.fromkeys([*(("key", key) for key in keys), *things], 0))
    for checkpoints in shards.values():
        manifest, catalogue = restore(checkpoints)
        chosen = [key for key in catalogue.places if not keys or key_text(key) in keys]
        found.update(("key", key_text(key) or "") for key in chosen if keys)
        entries, models = _edited(catalogue, chosen, things, manifest.shape.label_type, found)
        if entries or (chosen and not things):
            plans.append((checkpoints, manifest, catalogue, entries, models, [] if things else chosen))
    if missing := [f"{kind} {name!r}" for (kind, name), count in found.items() if not count]:
        raise StateError(f"{state} has no {' and no '.join(missing)}, so nothing was changed")
    for checkpoints, manifest, catalogue, entries, models, gone in plans:
        newest = checkpoints.last
        checkpoints.claim()
        if max(checkpoints.lineage()) != newest:
            raise StateError(f"a daemon is writing to {checkpoints.folder.location}: stop it first")
        segments = catalogue.write(newest + 1, entries, models, gone)
        publish_as_newest(checkpoints, replace(manifest, segments=segments, parent=manifest.generation))
    shown = things or list(found)
    return [f"forgot {kind} {name!r} in {found[kind, name]:,} model(s)" for kind, name in shown]


def _edited(
    catalogue: Catalogue,
    keys: list[Key],
    things: list[_Thing],
    label_type: str | None,
    found: Counter[_Thing],
) -> tuple[list[Entry], Spool]:
    """The models that knew any of `things`, without them."""
    entries, models = [], Spool()
    for key in keys if things else ():
        live = saved_model(catalogue, key)
        if known := [thing for thing in things if _forget(live, thing, label_type)]:
            found.update(known)
            entries.append(replace(catalogue.places[key][1], nodes=live.model.n_nodes))
            models.put(key, live.encode())
    return entries, models


def _forget(live: LiveModel, thing: _Thing, label_type: str | None) -> bool:
    kind, name = thing
    return (
        live.steered.forget_class(with_type(name, label_type))
        if kind == "class"
        else live.steered.forget_feature(name)
    )
