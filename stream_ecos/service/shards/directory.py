"""Which shard has each key's model, as the checkpoints of all instances tell."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stream_ecos.service.checkpoints.catalogue import live_flags, read_index
from stream_ecos.service.checkpoints.history import Checkpoints, shards_in
from stream_ecos.service.checkpoints.store import Damaged, Folder
from stream_ecos.service.stages import Key

_NONE = np.empty(0, np.int64)


def _hashes(keys: Sequence[Key]) -> np.ndarray:
    return np.fromiter(map(hash, keys), np.int64, len(keys))


class KeyDirectory:
    """It keeps only a hash of each key, and reads each segment's index once."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._indexes: dict[int, dict[str, np.ndarray]] = {}
        """By partition and segment, the hash of each line of the index."""
        self._live: dict[int, np.ndarray] = {}
        self._sorted = _NONE, _NONE
        """All the hashes, and the partition of each."""

    def refresh(self) -> None:
        """Read each shard's newest checkpoint. It blocks, so give it a thread."""
        for name, checkpoints in shards_in(Folder(self._state)).items():
            with suppress(Damaged):  # its owner has cleaned up since the listing, and the next look will do
                self._read(int(name.rpartition("-")[2]), checkpoints)
        numbers = sorted(self._live)
        hashes = np.concatenate([_NONE, *(self._live[number] for number in numbers)])
        order = np.argsort(hashes, kind="stable")
        self._sorted = hashes[order], np.repeat(numbers, [len(self._live[n]) for n in numbers])[order]

    def homes(self, keys: Sequence[Key]) -> dict[Key, int]:
        """For those of `keys` that have a saved model, the lowest partition that has one."""
        known, partitions = self._sorted
        if not len(known):
            return {}
        places = np.searchsorted(known, hashes := _hashes(keys)).clip(max=len(known) - 1)
        found = np.flatnonzero(known[places] == hashes)
        return {
            keys[i]: home for i, home in zip(found.tolist(), partitions[places[found]].tolist(), strict=True)
        }

    def _read(self, partition: int, checkpoints: Checkpoints) -> None:
        _, manifest = next(checkpoints.manifests(), (None, None))
        known, indexes, live = self._indexes.get(partition, {}), {}, [_NONE]
        for segment in manifest.segments if manifest and not manifest.repartitioned else ():
            hashes = known.get(segment.file.name)
            if hashes is None:
                hashes = _hashes([entry.key for entry in read_index(checkpoints.folder, segment)])
            indexes[segment.file.name] = hashes
            live.append(hashes[live_flags(segment, len(hashes))])
        self._indexes[partition], self._live[partition] = indexes, np.concatenate(live)
