"""What waits to be joined: an index in memory, over values that are in a checkpoint's own files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import IO

import numpy as np
from msgspec.structs import replace

from stream_ecos.service.checkpoints.store import Damaged, File, Folder
from stream_ecos.service.checkpoints.waiting import JoinState
from stream_ecos.service.labels.index import Index
from stream_ecos.service.labels.layout import ENTRY, STORED, UNSAVED, State
from stream_ecos.service.labels.packing import StoredLabel, StoredRows, lengths, unpack_labels, unpack_rows
from stream_ecos.service.labels.payloads import Part, PayloadLog, blocks, temporary_file, using_disk

WriteFile = Callable[[str, Iterable[bytes]], File]
"""Writes a file of the checkpoint, given its kind and its contents."""

_CHANGE = np.dtype([("position", "<u4"), ("entry", ENTRY)])
"""An index file is an array of these."""
_MOVED_AT_ONCE = 8 * 2**20
_LARGE_PART = 32 * 2**20
_MAX_SMALL_PARTS = 16


class WaitingStore:
    def __init__(self, folder: Folder, state: JoinState) -> None:
        """Every file is read through, so that damage is found while an earlier generation can still be used."""
        self.index = Index()
        self.index.adopt(_read_index(folder, state), state.clock)
        self._folder = folder
        self._log = PayloadLog(
            [Part(start, file.size, _open(folder, file), file) for start, file in state.parts]
        )
        self._index_files = list(state.index)

    def write(self, positions: np.ndarray, payloads: Sequence[bytes]) -> None:
        if len(positions):
            sizes = lengths(payloads)
            self.index.entries["length"][positions] = sizes
            self._place(positions, sizes, b"".join(payloads))

    def rows(self, positions: np.ndarray) -> StoredRows:
        return unpack_rows(self._read(positions), len(positions))

    def labels(self, positions: np.ndarray) -> list[StoredLabel]:
        return unpack_labels(self._read(positions), len(positions)) if len(positions) else []

    def compact(self) -> bool:
        """See `Index.compact`."""
        if moved := self.index.compact():
            self._index_files = []
        return moved

    def _read(self, positions: np.ndarray) -> bytes:
        entries = self.index.entries
        return self._log.read(entries["place"][positions], entries["length"][positions])

    def _place(self, positions: np.ndarray, sizes: np.ndarray, data: bytes) -> None:
        self.index.entries["place"][positions] = self._log.append(data) + sizes.cumsum() - sizes

    def freeze(self, max_bytes: float) -> "JoinDraft":
        """Fix what the next checkpoint holds. The draft must be written before the next one is made."""
        self._reclaim(max_bytes)
        self._log.seal()
        changes = self._freeze_index()
        state = JoinState([], self._index_files, len(self.index.entries), self.index.clock)
        return JoinDraft(state, self._log.parts[:], changes)

    def saved(self, draft: "JoinDraft", state: JoinState) -> None:
        """The draft has been written as `state`, so its temporary files can go."""
        if self._index_files is draft.state.index:  # or else positions have changed since, and all is unsaved
            self._index_files = state.index[:]
        for part, (_, file) in zip(draft.parts, state.parts, strict=True):
            if part.file is None and (local := self._folder.open_local(file)) is not None:
                part.source.close()
                part.source = local
            part.file = file
        if draft.changes:
            draft.changes.close()

    def _reclaim(self, max_bytes: float) -> None:
        """Drop the parts that are not needed, after moving what remains of the emptiest and the smallest."""
        log = self._log
        if not log.parts:
            return
        needed = self.index.stored_bytes(log.starts).tolist()
        sizes = [part.size for part in log.parts]
        spare = {number for number, size in enumerate(needed) if not size}
        waste = sum(size - need for size, need in zip(sizes, needed, strict=True) if need)
        allowed = min(sum(needed), max(max_bytes - sum(needed), sum(needed) / 4))
        for number in sorted(
            set(range(len(sizes))) - spare, key=lambda number: needed[number] / sizes[number]
        ):
            unwritten = log.parts[number] is log.growing and 2 * needed[number] < sizes[number]
            if waste > allowed or unwritten:
                spare.add(number)
                waste -= sizes[number] - needed[number]
        small = [
            n for n, part in enumerate(log.parts) if n not in spare and part.file and part.size < _LARGE_PART
        ]
        if len(small) > _MAX_SMALL_PARTS:
            spare.update(small[_first_to_merge([sizes[number] for number in small]) :])
        if any(log.parts[number] is log.growing for number in spare):
            log.seal()
        if any(needed[number] for number in spare):
            self._move_out_of(list(spare))
        log.discard(spare)

    def _move_out_of(self, parts: list[int]) -> None:
        entries = self.index.entries
        for stored in self.index.scan(STORED):
            moving = stored[np.isin(self._log.part_of(entries["place"][stored]), parts)]
            rounds = entries["length"][moving].cumsum() // _MOVED_AT_ONCE
            for positions in np.split(moving, np.flatnonzero(np.diff(rounds)) + 1) if len(moving) else ():
                self._place(positions, entries["length"][positions].astype(np.int64), self._read(positions))
                entries["file"][positions] = UNSAVED

    def _freeze_index(self) -> IO[bytes] | None:
        """The entries that have changed, with those of the last index files if these are not much larger."""
        unsaved = sum(int(np.count_nonzero(piece["file"] == UNSAVED)) for _, piece in self.index.pieces())
        if not unsaved:
            return None
        number = _first_to_merge([*(file.size for file in self._index_files), unsaved * _CHANGE.itemsize])
        del self._index_files[number:]
        changes = temporary_file()
        for start, piece in self.index.pieces():
            chosen = np.flatnonzero(piece["file"] >= number)
            piece["file"][chosen] = number
            records = np.empty(len(chosen), _CHANGE)
            records["position"], records["entry"] = start + chosen, piece[chosen]
            with using_disk():
                changes.write(records.tobytes())
                changes.flush()
        return changes


@dataclass
class JoinDraft:
    """The join's share of a checkpoint that is under way."""

    state: JoinState
    parts: list[Part]
    changes: IO[bytes] | None

    def write(self, write_file: WriteFile) -> JoinState:
        """For any thread. It may be tried again."""
        parts = [(part.start, part.file or write_file("rows", blocks(part.source))) for part in self.parts]
        index = [write_file("index", blocks(self.changes))] if self.changes else []
        return replace(self.state, parts=parts, index=self.state.index + index)


def _first_to_merge(sizes: list[int]) -> int:
    """The first file that is at most twice as large as all the later ones together, or else the last.

    Merging from there keeps the number of files, and of times that each byte is written, logarithmic.
    """
    later = reversed([0, *accumulate(reversed(sizes[1:]))])
    return next(
        (n for n, (size, rest) in enumerate(zip(sizes, later, strict=True)) if size <= 2 * rest),
        len(sizes) - 1,
    )


def _read_index(folder: Folder, state: JoinState) -> np.ndarray:
    if state.entries * _CHANGE.itemsize > sum(file.size for file in state.index):
        raise Damaged("its index of waiting rows is incomplete")
    entries = np.zeros(0, ENTRY)
    # NumPy asks for huge pages for a large new array, and such an array is copied when it grows.
    entries.resize(state.entries, refcheck=False)
    for file in state.index:
        for changes in _changes(folder.blocks(file)):
            if changes["position"].max() >= len(entries) or changes["entry"]["state"].max() >= len(State):
                raise Damaged(f"{file.name} in {folder.location} is not an index of waiting rows")
            entries[changes["position"]] = changes["entry"]
    return entries


def _changes(data: Iterable[bytes]) -> Iterator[np.ndarray]:
    rest = b""
    for block in data:
        count = len(rest := rest + block) // _CHANGE.itemsize
        if count:
            yield np.frombuffer(rest, _CHANGE, count)
        rest = rest[count * _CHANGE.itemsize :]


def _open(folder: Folder, file: File) -> IO[bytes]:
    if (local := folder.open_local(file)) is not None:
        folder.verify(file)
        return local
    copy = temporary_file()
    with using_disk():
        copy.writelines(folder.blocks(file))
        copy.flush()
    return copy
