"""Where each key's saved model is. A checkpoint adds one segment, with only the models that changed."""

from collections.abc import Iterator, Mapping
from itertools import chain

import msgspec
from crc32c import crc32c

from stream_ecos.service.checkpoints.generations import Generations
from stream_ecos.service.checkpoints.manifest import Manifest, Segment
from stream_ecos.service.checkpoints.store import Count, Damaged

Key = bytes | None
_Index = list[tuple[Key, Count, Count]]  # key, start, end
_MAX_SEGMENTS = 32


class Catalogue:
    """While one thread writes, others may read any key: its old place outlives the next checkpoint."""

    def __init__(self, generations: Generations, manifest: Manifest, verify: int) -> None:
        """Check the segments of the last `verify` generations in full. Each model has a checksum besides."""
        self._generations = generations
        self._folder = generations.folder
        self.places: dict[Key, tuple[str, int, int]] = {}
        self._segments: dict[str, Segment] = {}
        self._live: dict[str, dict[Key, int]] = {}
        self._live_bytes: dict[str, int] = {}
        for segment in manifest.segments:
            if segment.generation > manifest.generation - verify:
                self._folder.verify(segment.file)
            self._enter(segment, self._read_index(segment))

    @property
    def segments(self) -> list[Segment]:
        return list(self._segments.values())

    def read(self, key: Key) -> bytes:
        return self._folder.read(*self.places[key])

    def write(self, generation: int, models: Mapping[Key, bytes]) -> list[Segment]:
        """Save `models`, and return the segments that now hold the newest of every key."""
        if not models:
            return self.segments
        for key in models:
            self._supersede(key)
        moved = [key for name in self._worth_merging() for key in self._live[name]]
        index: _Index = []

        def chunks() -> Iterator[bytes]:
            at = 0
            for key, data in chain(models.items(), ((key, self.read(key)) for key in moved)):
                index.append((key, at, at := at + len(data)))
                yield data
            yield msgspec.msgpack.encode(index)

        file = self._generations.write(generation, "models", chunks())
        self._enter(Segment(file, index[-1][2], crc32c(msgspec.msgpack.encode(index)), generation), index)
        for name in [name for name, live in self._live.items() if not live]:
            del self._segments[name], self._live[name], self._live_bytes[name]
        return self.segments

    def _worth_merging(self) -> list[str]:
        """Segments that are mostly stale and, if there are too many, the smaller half."""
        by_size = sorted(self._segments, key=self._live_bytes.__getitem__)
        crowded = by_size[: _MAX_SEGMENTS // 2] if len(by_size) >= _MAX_SEGMENTS else []
        return [n for n in by_size if n in crowded or 2 * self._live_bytes[n] < self._segments[n].index_at]

    def _read_index(self, segment: Segment) -> _Index:
        data = self._folder.read(segment.file.name, segment.index_at, segment.file.size)
        try:
            if crc32c(data) != segment.index_checksum:
                raise ValueError("it does not match its checksum")
            return msgspec.msgpack.decode(data, type=_Index)
        except (msgspec.DecodeError, ValueError) as error:
            raise Damaged(f"the index of {segment.file.name} is unusable: {error}") from error

    def _supersede(self, key: Key) -> None:
        if key in self.places:
            name = self.places[key][0]
            self._live_bytes[name] -= self._live[name].pop(key, 0)

    def _enter(self, segment: Segment, index: _Index) -> None:
        name = segment.file.name
        self._segments[name], self._live[name], self._live_bytes[name] = segment, {}, 0
        for key, start, end in index:
            self._supersede(key)
            self.places[key] = name, start, end
            self._live[name][key] = end - start
            self._live_bytes[name] += end - start
