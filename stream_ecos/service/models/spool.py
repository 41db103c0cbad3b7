"""Saved models on their way to a checkpoint."""

import os
import weakref
from collections.abc import Iterator, Mapping
from typing import IO

from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.scratch import scratch_file
from stream_ecos.service.stages import Key

_MEMORY_BYTES = 2 * 2**20


class Spool(Mapping[Key, bytes]):
    """The latest few are in memory, and the rest have gone to a nameless temporary file. Any thread may read."""

    def __init__(self) -> None:
        self.nbytes = 0
        """Of all that was put, even if it was replaced since."""
        self._places: dict[Key, bytes | tuple[int, int, int]] = {}
        self._file: IO[bytes] | None = None
        self._recent: dict[Key, bytes] = {}
        self._spilled_at = 0

    def put(self, key: Key, data: bytes) -> None:
        self._places[key] = self._recent[key] = data
        self.nbytes += len(data)
        if self.nbytes - self._spilled_at > _MEMORY_BYTES:
            self._spill()

    def discard(self, key: Key) -> None:
        self._places.pop(key, None)
        self._recent.pop(key, None)

    def _spill(self) -> None:
        try:
            if self._file is None:
                self._file = scratch_file()
                weakref.finalize(self, self._file.close)
            start = self._file.tell()
            self._file.write(b"".join(self._recent.values()))
            self._file.flush()
        except OSError as error:
            raise StateError(
                f"cannot write a temporary file (see TMPDIR): {error}. The last checkpoint is intact"
            ) from error
        for key, data in self._recent.items():
            self._places[key] = self._file.fileno(), len(data), start
            start += len(data)
        self._recent, self._spilled_at = {}, self.nbytes

    def __getitem__(self, key: Key) -> bytes:
        place = self._places[key]
        return place if isinstance(place, bytes) else os.pread(*place)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
