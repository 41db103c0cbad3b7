"""A model's fields and their kinds. The set never changes, so that models with the same fields share it."""

import functools
import json
import math
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from stream_ecos.rows.batches import hash_names
from stream_ecos.rows.kernels import layout as at
from stream_ecos.rows.kinds import KINDS, check_kinds
from stream_ecos.rows.limits import MAX_COLUMNS

KIND_NAMES = dict(zip((at.NUMBER, at.CATEGORY, at.TIME, at.TEXT, at.IGNORE), KINDS, strict=True))
_KIND_CODES = {name: code for code, name in KIND_NAMES.items()}

Declared = tuple[tuple[str, str], ...]


class Field(NamedTuple):
    name: Hashable
    kind: int
    origin: int = at.INFERRED
    column: int = -1
    """Text has none, and the other kinds have none until a value is learned."""


class Fields:
    """Get one from `shared`. Nothing in it may be changed."""

    def __init__(self, members: tuple[Field, ...], width: int, declared: Declared) -> None:
        self.members, self.width, self.declared = members, width, declared
        self.ignored = frozenset(name for name, kind in declared if kind == "ignore")
        self.in_use = sum(field.kind != at.IGNORE for field in members)
        self.by_column: list[Field | None] = [None] * width
        for field in members:
            if field.column >= 0:
                self.by_column[field.column] = field
        self.names = tuple(field and field.name for field in self.by_column)
        self.only_numbers = len(members) == width and all(f and f.kind == at.NUMBER for f in self.by_column)
        self.table = _table(members)

    @functools.cached_property
    def settled(self) -> bytes:
        """The evidence of fields of numbers on which another number has no effect."""
        evidence = np.zeros(len(self.members), at.EVIDENCE)
        evidence["fits"] = at.LASTING
        return evidence.tobytes()

    @functools.cached_property
    def saved(self) -> str:
        members = [[name, KIND_NAMES[kind], origin, column] for name, kind, origin, column in self.members]
        return json.dumps({"fields": members, "width": self.width, "declared": self.declared}, default=str)

    @functools.cached_property
    def texts_of_names(self) -> frozenset[str]:
        """The features' names as text, and with a dot after them, those of the outermost objects that hold them."""
        texts = [str(field.name) for field in self.members if field.kind != at.IGNORE]
        return frozenset([*texts, *(text[: text.find(".") + 1] for text in texts if "." in text)])

    @functools.cached_property
    def array_width(self) -> float:
        """The columns that an array needs to cover the features; infinite if those have other names."""
        texts = [str(field.name) for field in self.by_column if field]
        return max((int(text) + 1 if text.isdecimal() else math.inf for text in texts), default=0)

    def declared_kind(self, name: Hashable) -> int | None:
        """The kind that was given to this name, or else to the nearest object or vector that holds it."""
        text, kinds = str(name), dict(self.declared)
        while text not in kinds and "." in text:
            text = text.rpartition(".")[0]
        return _KIND_CODES[kinds[text]] if text in kinds else None


def _table(members: tuple[Field, ...]) -> np.ndarray:
    size = 1 << (3 * len(members)).bit_length()
    hashes = hash_names(tuple(field.name for field in members)).tolist()
    if len(set(hashes)) < len(hashes):
        raise ValueError("two of its fields have the same name")
    taken: dict[int, tuple[int, ...]] = {}
    for number, (name, field) in enumerate(zip(hashes, members, strict=True)):
        slot = name % size
        while slot in taken:
            slot = (slot + 1) % size
        taken[slot] = (name, number, field.column, field.kind, field.origin)
    table = np.zeros(size, at.FIELD)
    table[list(taken)] = np.array(list(taken.values()), at.FIELD)
    return table


_LIVE: weakref.WeakValueDictionary[tuple[Any, ...], Fields] = weakref.WeakValueDictionary()


def shared(members: tuple[Field, ...], width: int, declared: Declared) -> Fields:
    key = (members, width, declared)
    return _LIVE.get(key) or _LIVE.setdefault(key, Fields(*key))


@functools.lru_cache(maxsize=16)
def initial(declared: Declared) -> Fields:
    return shared(tuple(Field(name, _KIND_CODES[kind], at.DECLARED) for name, kind in declared), 0, declared)


def _hashable(name: Any) -> Hashable:
    return tuple(map(_hashable, name)) if isinstance(name, list) else name


@functools.lru_cache(maxsize=64)
def load(saved: str) -> Fields:
    """The inverse of `Fields.saved`. It checks all that a kernel would index by."""
    tree = json.loads(saved)
    members = tuple(
        Field(_hashable(name), _KIND_CODES[kind], origin, column)
        for name, kind, origin, column in tree["fields"]
    )
    columns = [field.column for field in members if field.column != -1]
    width = tree["width"]
    if not (
        0 <= width <= MAX_COLUMNS and len(set(columns)) == len(columns) and set(columns) <= set(range(width))
    ):
        raise ValueError("its fields do not match its columns")
    if any(field.origin not in (at.INFERRED, at.DECLARED, at.FORMAT_1) for field in members):
        raise ValueError("a field's kind has no known origin")
    return shared(members, width, tuple(check_kinds(dict(tree["declared"])).items()))
