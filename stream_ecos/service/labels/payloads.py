"""The values of what waits, in an append-only log on disk.

The log is made of parts. Each is a file of a checkpoint, but for the last, which grows in a temporary file until the
next checkpoint takes it. A part in an object store is read from a temporary copy.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from stream_ecos.service.checkpoints.store import Damaged, File, StateError
from stream_ecos.service.scratch import scratch_file

_BLOCK = 4 * 2**20
_END = 2**62


@contextmanager
def using_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StateError(
            f"cannot keep the rows that wait for labels: {error}. They pass through "
            f"{tempfile.tempdir or 'memory'}: make room there, or set TMPDIR. The last checkpoint is intact"
        ) from error


def temporary_file() -> IO[bytes]:
    with using_disk():
        return scratch_file()


def blocks(source: IO[bytes]) -> Iterator[bytes]:
    """The whole of a file, for any thread."""
    at = 0
    while block := os.pread(source.fileno(), _BLOCK, at):
        at += len(block)
        yield block


@dataclass
class Part:
    start: int
    """The place of its first byte. There is a gap between parts, so no two payloads touch across them."""
    size: int
    source: IO[bytes]
    file: File | None = None
    """None until a checkpoint has it."""


class PayloadLog:
    def __init__(self, parts: list[Part]) -> None:
        self.parts: list[Part] = []
        self.growing: Part | None = None
        self.starts = np.array([_END])
        """Of each part, and then a place beyond them all."""
        self._end = max((part.start + part.size for part in parts), default=0)
        self._arrange(parts)

    def append(self, data: bytes) -> int:
        """Returns the place of its first byte."""
        if self.growing is None:
            self._end += 1
            self.growing = Part(self._end, 0, temporary_file())
            self._arrange([*self.parts, self.growing])
        with using_disk():
            self.growing.source.write(data)
            self.growing.source.flush()
        self.growing.size += len(data)
        self._end += len(data)
        return self._end - len(data)

    def seal(self) -> Part | None:
        """End the part that was growing, and return it."""
        part, self.growing = self.growing, None
        return part

    def read(self, places: np.ndarray, lengths: np.ndarray) -> bytes:
        """These payloads, one after another. Those that follow each other in the log take one read."""
        ends = places + lengths
        breaks = np.flatnonzero(places[1:] != ends[:-1]) + 1
        firsts = places[np.append(0, breaks)]
        sizes = ends[np.append(breaks, len(places)) - 1] - firsts
        parts = map(self.parts.__getitem__, (self.part_of(firsts)).tolist())
        with using_disk():
            data = b"".join(
                os.pread(part.source.fileno(), size, place - part.start)
                for part, place, size in zip(parts, firsts.tolist(), sizes.tolist(), strict=True)
            )
        if len(data) != sizes.sum():
            raise Damaged("a file of waiting rows has been cut short")
        return data

    def part_of(self, places: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(places, side="right") - 1

    def discard(self, numbers: set[int]) -> None:
        for number in numbers:
            self.parts[number].source.close()
        self._arrange([part for number, part in enumerate(self.parts) if number not in numbers])

    def _arrange(self, parts: list[Part]) -> None:
        self.parts, self.starts = parts, np.array([*(part.start for part in parts), _END])
