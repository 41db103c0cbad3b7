"""Temporary files, on hosts that may have nowhere to put them."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from fsspec.core import split_protocol


def local_path(location: str) -> Path | None:
    """None for a location in an object store."""
    protocol, path = split_protocol(location)
    return Path(path).expanduser().absolute() if protocol in (None, "file") else None


def fall_back_on(state: str) -> None:
    """If the system has no temporary folder that can be written, have a local state's folder serve as one."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        if folder := local_path(state):
            with suppress(OSError):  # the first checkpoint says what is wrong with it
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.tempdir = str(folder)


def scratch_file() -> IO[bytes]:
    """It has no name, so not even a kill leaves it behind. With no temporary folder at all, it is in memory."""
    try:
        return tempfile.TemporaryFile()
    except FileNotFoundError:
        if not hasattr(os, "memfd_create"):
            raise
        return open(os.memfd_create("stream-ecos"), "w+b")
