"""Users' keys and names, as text to show."""

import zlib
from urllib.parse import quote, unquote_to_bytes

_MOST_CHARACTERS = 100


def key_text(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="backslashreplace")


def key_query(key: bytes | None) -> str | None:
    """The key as `?key=` takes it, whatever its bytes."""
    return None if key is None else quote(key, safe="")


def key_of_query(query: str | None) -> bytes | None:
    return None if query is None else unquote_to_bytes(query)


def short_name(name: object) -> str:
    """A long name keeps both its ends and gains a checksum, so that it stays apart from others."""
    text = str(name)
    if len(text) <= _MOST_CHARACTERS:
        return text
    return f"{text[:44]}…{text[-44:]} #{zlib.crc32(text.encode(errors='replace')):08x}"
