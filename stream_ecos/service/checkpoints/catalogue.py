"""Where each key's saved model is. A checkpoint adds one segment, with only the models that changed."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, compress

import msgspec
import numpy as np
from crc32c import crc32c

from stream_ecos.service.checkpoints.history import Checkpoints
from stream_ecos.service.checkpoints.manifest import Manifest, Segment
from stream_ecos.service.checkpoints.store import Count, Damaged, Folder
from stream_ecos.service.stages import Key

_MAX_SEGMENTS = 32
_CHUNK_BYTES = 2**20


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A line of a segment's index, with what is known of a model without loading it. Format 1 had three fields."""

    key: Key
    start: Count = 0
    end: Count = 0
    nodes: Count = 0
    used: int = 0
    """The record time of the key's latest record, in milliseconds."""
    scores: bytes = b""


@dataclass
class _Listed:
    segment: Segment
    entries: list[Entry]
    live: dict[Key, int] = field(default_factory=dict)
    """The position in `entries` of each key that has no newer model, and has not been forgotten."""
    live_bytes: int = 0

    def named(self) -> Segment:
        flags = np.zeros(len(self.entries), bool)
        flags[list(self.live.values())] = True
        return msgspec.structs.replace(
            self.segment, live=None if flags.all() else np.packbits(flags).tobytes()
        )


def read_index(folder: Folder, segment: Segment) -> list[Entry]:
    data = folder.read(segment.file.name, segment.index_at, segment.file.size)
    try:
        if crc32c(data) != segment.index_checksum:
            raise ValueError("it does not match its checksum")
        return msgspec.msgpack.decode(data, type=list[Entry])
    except (msgspec.DecodeError, ValueError) as error:
        raise Damaged(f"the index of {segment.file.name} is unusable: {error}") from error


def live_flags(segment: Segment, entries: int) -> np.ndarray:
    if segment.live is None:
        return np.ones(entries, bool)
    return np.unpackbits(np.frombuffer(segment.live, np.uint8), count=entries).astype(bool)


class Catalogue:
    """While one thread writes, others may read any key: its old place outlives the next checkpoint."""

    def __init__(self, checkpoints: Checkpoints, manifest: Manifest, verify: int) -> None:
        """Check the segments of the last `verify` generations in full. Each model has a checksum besides."""
        self.places: dict[Key, tuple[str, Entry]] = {}
        """The name of each key's segment, and its line in that segment's index."""
        self._checkpoints = checkpoints
        self._folder = checkpoints.folder
        self._listed: dict[str, _Listed] = {}
        for segment in manifest.segments:
            if segment.generation > manifest.generation - verify:
                self._folder.verify(segment.file)
            self._enter(segment, read_index(self._folder, segment))

    def read(self, key: Key) -> bytes:
        name, entry = self.places[key]
        return self._folder.read(name, entry.start, entry.end)

    def write(
        self,
        generation: int,
        entries: list[Entry],
        models: Mapping[Key, bytes],
        forgotten: Collection[Key] = (),
    ) -> list[Segment]:
        """Save the model of each of `entries`. Returns the segments that now hold the newest of every key."""
        for key in chain(forgotten, models):
            self._supersede(key)
        for key in forgotten:
            self.places.pop(key, None)
        if entries:
            self._add_segment(generation, entries, models)
        self._listed = {name: listed for name, listed in self._listed.items() if listed.live}
        return [listed.named() for listed in self._listed.values()]

    def _add_segment(self, generation: int, entries: list[Entry], models: Mapping[Key, bytes]) -> None:
        merged = [listed for listed in self._worth_merging() if listed.live]
        contents = chain(((entry, models[entry.key]) for entry in entries), *map(self._survivors, merged))
        index: list[Entry] = []

        def chunks() -> Iterator[bytes]:
            at, chunk = 0, bytearray()
            for entry, data in contents:
                index.append(
                    Entry(entry.key, at, at := at + len(data), entry.nodes, entry.used, entry.scores)
                )
                chunk += data
                if len(chunk) >= _CHUNK_BYTES:
                    yield bytes(chunk)
                    chunk.clear()
            yield bytes(chunk) + msgspec.msgpack.encode(index)

        file = self._checkpoints.write(generation, "models", chunks())
        self._enter(Segment(file, index[-1].end, crc32c(msgspec.msgpack.encode(index)), generation), index)

    def _survivors(self, listed: _Listed) -> Iterator[tuple[Entry, bytes]]:
        """A segment's live models, read a block at a time."""
        block, block_at = b"", 0
        for position in listed.live.values():
            entry = listed.entries[position]
            if entry.end > block_at + len(block):
                block_at, end = entry.start, min(entry.start + _CHUNK_BYTES, listed.segment.index_at)
                block = self._folder.read(listed.segment.file.name, block_at, max(entry.end, end))
            yield entry, block[entry.start - block_at : entry.end - block_at]

    def _worth_merging(self) -> list[_Listed]:
        """Segments that are mostly stale and, if there are too many, the smaller half."""
        by_size = sorted(self._listed.values(), key=lambda listed: listed.live_bytes)
        crowded = _MAX_SEGMENTS // 2 if len(by_size) >= _MAX_SEGMENTS else 0
        return by_size[:crowded] + [
            one for one in by_size[crowded:] if 2 * one.live_bytes < one.segment.index_at
        ]

    def _supersede(self, key: Key) -> None:
        if place := self.places.get(key):
            listed, entry = self._listed[place[0]], place[1]
            if listed.live.pop(key, None) is not None:
                listed.live_bytes -= entry.end - entry.start

    def _enter(self, segment: Segment, entries: list[Entry]) -> None:
        name = segment.file.name
        listed = self._listed[name] = _Listed(segment, entries)
        for position, entry in compress(enumerate(entries), live_flags(segment, len(entries)).tolist()):
            self._supersede(entry.key)
            self.places[entry.key] = name, entry
            listed.live[entry.key] = position
            listed.live_bytes += entry.end - entry.start
