"""One shard's checkpoints, and the rules that let its owners overlap without harm.

Each owner first claims an epoch above all that it sees, and puts it at the front of every file's name. So no
owner overwrites another's files, and the newest checkpoint is the last manifest in order of name. An owner
removes files only after it has written a manifest and then seen no higher claim. Whoever claims later starts
from that manifest or a newer one, and needs nothing that was marked for removal, however late it happens.
"""

import logging
import math
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import Damaged, File, Folder, StateError

log = logging.getLogger(__name__)
Loaded = TypeVar("Loaded")

_NAME = re.compile(r"(?P<epoch>\d{10}-[0-9a-f]{8})-(?P<generation>\d{12})\.(?P<kind>[a-z.]+)")
_SHARD = re.compile(r"all|partition-\d+")


class Fenced(StateError):
    """Another owner has claimed the shard."""


def shard_name(partition: int | None) -> str:
    return "all" if partition is None else f"partition-{partition}"


def shards_in(state: Folder) -> dict[str, "Checkpoints"]:
    names = sorted(filter(_SHARD.fullmatch, state.sizes()), key=lambda name: (len(name), name))
    return {name: Checkpoints(state.child(name)) for name in names}


class Checkpoints:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.last = 0
        """The highest generation in the folder, usable or not."""
        self._epoch = ""
        self._kept: dict[str, Manifest] = {}

    def claim(self) -> None:
        """Become the owner."""
        number = max((int(match["epoch"][:10]) for match in self._listing()), default=0) + 1
        self._epoch = f"{number:010d}-{secrets.token_hex(4)}"
        self.write(0, "claim", [b"stream-ecos\n"])

    def check_owner(self) -> None:
        self._owned(self.folder.sizes())

    def _owned(self, names: Iterable[str]) -> list[re.Match[str]]:
        listing = _ours(names)
        if any(match["epoch"] > self._epoch for match in listing):
            raise Fenced(f"another owner has claimed {self.folder.location}")
        return listing

    def lineage(self) -> dict[int, str]:
        """Manifests by generation, newest first, without those written after their owner was replaced."""
        names: dict[int, str] = {}
        for match in reversed(self._listing()):
            if match["kind"] == "manifest" and int(match["generation"]) < min(names, default=10**12):
                names[int(match["generation"])] = match.string
        self.last = max(names, default=0)
        return names

    def manifests(self) -> Iterator[tuple[str, Manifest]]:
        """Those of the lineage that can be read."""
        for name in self.lineage().values():
            with suppress(Damaged):
                yield name, Manifest.decode(self.folder.read(name))

    def restore(self, load: Callable[[Manifest], Loaded], generation: int | None = None) -> Loaded | None:
        """`load` of the given generation, or of the newest that is whole. None if none was ever written."""
        lineage, problems = self.lineage(), []
        if generation is not None:
            if generation not in lineage:
                kept = ", ".join(map(str, reversed(lineage)))
                raise StateError(f"no generation {generation} in {self.folder.location}, which has {kept}")
            lineage = {generation: lineage[generation]}
        for number, name in lineage.items():
            try:
                manifest = Manifest.decode(self.folder.read(name))
                self._check_present(manifest, self.folder.sizes())
                loaded = load(manifest)
            except Damaged as error:
                if self._epoch:
                    self.check_owner()
                problems.append(f"generation {number} is damaged: {error}")
                continue
            if problems:
                log.warning(
                    "Falling back to generation %d in %s: %s", number, self.folder.location, problems[0]
                )
            if self._epoch:
                self._kept = {other: kept for other, kept in self.manifests() if other <= name}
            return loaded
        if problems:
            raise Damaged(f"no usable checkpoint in {self.folder.location}: {problems[0]}")
        return None

    def write(self, generation: int, kind: str, chunks: Iterable[bytes]) -> File:
        try:
            return self.folder.write(f"{self._epoch}-{generation:012d}.{kind}", chunks)
        except StateError as error:
            self.check_owner()  # a successor may have cleaned up under us
            raise StateError(f"{error}. The last checkpoint is intact") from error

    def publish(self, manifest: Manifest) -> File:
        """Make `manifest`, whose files are all written, the newest checkpoint."""
        file = self.write(manifest.generation, "manifest", [manifest.encode()])
        self._kept[file.name] = manifest
        self.last = manifest.generation
        return file

    def clean_up(self, keep: int, keep_hourly: int, hourly_bytes: float = math.inf) -> None:
        """Keep the newest generations and the first of each recent hour. Call it right after `publish`.

        The hourly ones may keep only `hourly_bytes` of rows that waited then and no longer do.
        """
        sizes, newest_first = self.folder.sizes(), sorted(self._kept, reverse=True)
        listing = self._owned(sizes)
        self._check_present(self._kept[newest_first[0]], sizes)
        hourly = {self._kept[name].written // 3600: name for name in newest_first}
        names = set(newest_first[:keep])
        waiting = {file for name in names for file in self._kept[name].join.files}
        for name in list(hourly.values())[:keep_hourly]:
            extra = set(self._kept[name].join.files) - waiting
            if (size := sum(file.size for file in extra)) <= hourly_bytes:
                names, waiting, hourly_bytes = names | {name}, waiting | extra, hourly_bytes - size
        self._kept = {name: self._kept[name] for name in names}
        needed = names | {file.name for manifest in self._kept.values() for file in manifest.files}
        spare = [
            m for m in listing if m.string not in needed and (m["epoch"], m["kind"]) != (self._epoch, "claim")
        ]
        self.folder.remove(match.string for match in sorted(spare, key=lambda m: m["kind"] != "manifest"))

    def _listing(self) -> list[re.Match[str]]:
        return _ours(self.folder.sizes())

    def _check_present(self, manifest: Manifest, sizes: dict[str, int]) -> None:
        for file in manifest.files:
            if sizes.get(file.name) != file.size:
                raise Damaged(f"{file.name} in {self.folder.location} is missing or cut short")


def _ours(names: Iterable[str]) -> list[re.Match[str]]:
    return [match for name in sorted(names) if (match := _NAME.fullmatch(name))]
