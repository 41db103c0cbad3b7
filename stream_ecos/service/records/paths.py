"""Dotted paths into a record. A name that itself has dots in it is found too."""

from typing import Any


def find(document: dict[Any, Any], path: str, absent: Any = None) -> Any:
    """The value at `path`. It is None below a null, and `absent` where there is no such field."""
    if path in document:
        return document[path]
    dot = path.find(".")
    while dot > 0:
        inner = document.get(path[:dot], absent)
        if type(inner) is dict:
            return find(inner, path[dot + 1 :], absent)
        if inner is None and absent is not None:
            return None
        dot = path.find(".", dot + 1)
    return absent


def take(document: dict[Any, Any], path: str) -> Any:
    """Remove the value at `path`, with any object that held nothing else, and return it or None."""
    if path in document:
        return document.pop(path)
    dot = path.find(".")
    while dot > 0:
        if type(inner := document.get(path[:dot])) is dict:
            value = take(inner, path[dot + 1 :])
            if not inner:
                del document[path[:dot]]
            return value
        dot = path.find(".", dot + 1)
    return None
