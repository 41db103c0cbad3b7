"""The error for a file that cannot be read as a table."""

from stream_ecos.errors import InputError


class TableError(InputError):
    """The file is damaged or ambiguous. The message names the place and the way out."""
