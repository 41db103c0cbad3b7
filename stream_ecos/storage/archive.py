"""One checksummed byte string for a JSON tree with NumPy arrays among its leaves.

Layout: magic, format version (uint32), length of the JSON (uint64), the JSON, the arrays' bytes, and a
CRC-32C of all that (uint32). Numbers are little-endian. Reading builds plain data and runs no code.
"""

import math
import struct
from typing import Any

import msgspec
import numpy as np
from crc32c import crc32c

from stream_ecos.errors import StreamEcosError

FORMAT_VERSION = 2

_MAGIC = b"\x89SECoS\r\n"
_HEADER = struct.Struct("<8sIQ")
_CHECKSUM = struct.Struct("<I")
_SCALARS = frozenset([int, float, bool, str])
_DTYPES = {"<f4", "<f8", "<i2", "<i4", "<i8", "<u4", "<u8", "|i1", "|u1", "|b1"}


class ArchiveError(StreamEcosError, ValueError):
    """Saved data is damaged, foreign or from a later version."""


class _Contents(msgspec.Struct):
    tree: Any
    arrays: list[tuple[list[str | int], str, list[int]]]  # path in the tree, dtype, shape


def _without_arrays(
    branch: dict[str, Any], path: list[str | int], found: list[tuple[list[str | int], np.ndarray]]
) -> dict[str, Any]:
    kept = branch.copy()
    for key, value in branch.items():
        if type(value) in _SCALARS:
            continue
        if isinstance(value, np.ndarray):
            found.append(([*path, key], kept.pop(key)))
        elif isinstance(value, dict):
            kept[key] = _without_arrays(value, [*path, key], found)
    return kept


def pack(tree: dict[str, Any]) -> bytes:
    """Serialise `tree`. Arrays may be values of dicts, at any depth of dicts; the rest must be JSON."""
    found: list[tuple[list[str | int], np.ndarray]] = []
    rest = _without_arrays(tree, [], found)
    text = msgspec.json.encode(_Contents(rest, [(path, a.dtype.str, list(a.shape)) for path, a in found]))
    buffers = [array.tobytes() for _, array in found]
    body = b"".join([_HEADER.pack(_MAGIC, FORMAT_VERSION, len(text)), text, *buffers])
    return body + _CHECKSUM.pack(crc32c(body))


def unpack(data: bytes) -> dict[str, Any]:
    """The tree that `pack` was given, with tuples as lists. The arrays own their memory."""
    if not data.startswith(_MAGIC):
        raise ArchiveError("it was not saved by stream-ecos")
    body = memoryview(data)[: -_CHECKSUM.size]
    if len(body) < _HEADER.size or _CHECKSUM.pack(crc32c(body)) != data[-_CHECKSUM.size :]:
        raise ArchiveError("it is damaged or cut short: the checksum does not match")
    _, version, length = _HEADER.unpack_from(body)
    if version > FORMAT_VERSION:
        raise ArchiveError(f"it has format {version}, newer than {FORMAT_VERSION}: upgrade stream-ecos")
    offset = _HEADER.size + length
    try:
        contents = msgspec.json.decode(body[_HEADER.size : offset], type=_Contents)
        for path, dtype, shape in contents.arrays:
            if dtype not in _DTYPES or min(shape, default=0) < 0:
                raise ValueError(f"an array of type {dtype!r} and shape {shape}")
            array = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape).copy()
            offset += array.nbytes
            branch = contents.tree
            for key in path[:-1]:
                branch = branch[key]
            branch[path[-1]] = array
        return dict(contents.tree)
    except (msgspec.MsgspecError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ArchiveError(f"its contents are malformed: {error}") from error
