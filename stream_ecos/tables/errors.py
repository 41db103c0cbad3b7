"""The error for a file that cannot be read as a table."""

from stream_ecos.errors import InputError


class TableError(InputError):
    """The file is damaged or ambiguous. The message names the place and the way out."""


def listed(names: list[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown if len(shown) <= 10 else [*shown[:5], "...", *shown[-4:]])
