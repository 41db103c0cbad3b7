"""The kinds that a user can give to a field."""

from collections.abc import Mapping
from typing import Any

from stream_ecos.errors import InputError

KINDS = ("number", "category", "time", "text", "ignore")

IDENTIFIERS = frozenset(["id", "", "unnamed: 0", "__index_level_0__"])
"""Names of what only tells rows apart. In any case, they are ignored unless they are given a kind."""


def check_kinds(kinds: Any) -> dict[str, str]:
    """`kinds` with its names as text, or `InputError`."""
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise InputError(f"kinds must be a dict of field name to kind, not a {type(kinds).__name__}")
    for name, kind in kinds.items():
        if not isinstance(kind, str) or kind not in KINDS:
            raise InputError(f"the kind of {name!r} is {kind!r}: expected one of {', '.join(KINDS)}")
    return {str(name): kind for name, kind in kinds.items()}
