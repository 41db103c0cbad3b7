"""The few things that checkpoints need of a file system."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated

import fsspec
import msgspec
from crc32c import crc32c
from fsspec.implementations.local import LocalFileSystem

from stream_ecos.errors import StreamEcosError

Count = Annotated[int, msgspec.Meta(ge=0)]
_BLOCK = 8 * 2**20


class StateError(StreamEcosError):
    """The state cannot be read or written."""


class Damaged(StateError):
    """A file is missing or has changed. Unlike a store that does not answer, this will not pass."""


class File(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f-]+\.[a-z]+\Z")]
    size: Count
    checksum: int


class Folder:
    """One level of an fsspec location. A file appears whole and durable, or not at all."""

    def __init__(self, location: str) -> None:
        self.location = location
        with self._doing("open"):
            self._fs, self._path = fsspec.url_to_fs(location, use_listings_cache=False)

    def child(self, name: str) -> "Folder":
        return Folder(f"{self.location.rstrip('/')}/{name}")

    def sizes(self) -> dict[str, int]:
        """The size of each entry, by name."""
        with self._doing("list"), suppress(FileNotFoundError):
            entries = self._fs.ls(self._path, detail=True)
            return {entry["name"].rstrip("/").rpartition("/")[2]: entry["size"] for entry in entries}
        return {}

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        with self._doing("read"), suppress(FileNotFoundError):
            return self._fs.cat_file(f"{self._path}/{name}", start=start, end=end)
        raise Damaged(f"{name} is missing from {self.location}")

    def blocks(self, file: File) -> Iterator[bytes]:
        """The contents of `file`, followed by `Damaged` if they are not what was written."""
        checksum = 0
        for start in range(0, file.size, _BLOCK):
            block = self.read(file.name, start, min(start + _BLOCK, file.size))
            checksum = crc32c(block, checksum)
            yield block
        if checksum != file.checksum:
            raise Damaged(f"{file.name} in {self.location} does not match its checksum")

    def verify(self, file: File) -> None:
        for _ in self.blocks(file):
            pass

    def open_local(self, file: File) -> IO[bytes] | None:
        """`file`, for reading at any place even once it has been removed. None if it is not on this machine."""
        if not isinstance(self._fs, LocalFileSystem):
            return None
        with self._doing("read"), suppress(FileNotFoundError):
            return open(f"{self._path}/{file.name}", "rb", buffering=0)
        raise Damaged(f"{file.name} is missing from {self.location}")

    def write(self, name: str, chunks: Iterable[bytes]) -> File:
        size = checksum = 0
        create = self._create_local if isinstance(self._fs, LocalFileSystem) else self._fs.open
        with self._doing("write to"), create(f"{self._path}/{name}", "wb") as file:
            for chunk in chunks:
                file.write(chunk)
                size, checksum = size + len(chunk), crc32c(chunk, checksum)
        return File(name, size, checksum)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with self._doing("clean up"), suppress(FileNotFoundError):
                self._fs.rm_file(f"{self._path}/{name}")

    @contextmanager
    def _create_local(self, path: str, mode: str) -> Iterator[IO[bytes]]:
        draft = Path(f"{path}.part")
        _make_durably(draft.parent)
        try:
            with draft.open(mode) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _sync(draft.parent)

    @contextmanager
    def _doing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except StateError:
            raise
        except Exception as error:  # each of fsspec's back ends has errors of its own
            raise StateError(f"cannot {verb} the state in {self.location}: {error}") from error


def _make_durably(directory: Path) -> None:
    if not directory.is_dir():
        _make_durably(directory.parent)
        directory.mkdir(exist_ok=True)
        _sync(directory.parent)


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
