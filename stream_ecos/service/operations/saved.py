"""Opening a saved state without a daemon."""

import time
from functools import partial

import msgspec

from stream_ecos.service.checkpoints.catalogue import Catalogue
from stream_ecos.service.checkpoints.history import Checkpoints, shards_in
from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import Folder, StateError
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.stages import Key
from stream_ecos.tuning.settings import TuningSettings


def saved_shards(state: str) -> dict[str, Checkpoints]:
    shards = {name: shard for name, shard in shards_in(Folder(state)).items() if shard.lineage()}
    if not shards:
        raise StateError(f"{state} holds no checkpoint")
    return shards


def restore(checkpoints: Checkpoints, generation: int | None = None) -> tuple[Manifest, Catalogue]:
    """The given generation, or the newest that is whole, with every file checked."""
    restored = checkpoints.restore(partial(_load, checkpoints), generation)
    assert restored is not None
    return restored


def _load(checkpoints: Checkpoints, manifest: Manifest) -> tuple[Manifest, Catalogue]:
    for file in set(manifest.files) - {segment.file for segment in manifest.segments}:
        checkpoints.folder.verify(file)
    return manifest, Catalogue(checkpoints, manifest, verify=manifest.generation)


def saved_model(catalogue: Catalogue, key: Key) -> LiveModel:
    return LiveModel.decode(catalogue.read(key), TuningSettings())


def publish_as_newest(checkpoints: Checkpoints, manifest: Manifest) -> int:
    """Returns its generation. The shard must have been claimed, and it is an error if a daemon has since."""
    generation = max(checkpoints.lineage()) + 1
    checkpoints.publish(msgspec.structs.replace(manifest, generation=generation, written=time.time()))
    checkpoints.check_owner()
    return generation
