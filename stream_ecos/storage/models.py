"""Saving and loading whole models."""

import functools
import os
import uuid
from pathlib import Path
from typing import Any

import stream_ecos
from stream_ecos.errors import InputError
from stream_ecos.storage import migrations
from stream_ecos.storage.archive import FORMAT_VERSION, ArchiveError, pack, unpack


@functools.lru_cache(maxsize=32)
def _model_class(kind: Any) -> Any:
    """A file can name only a class that the package exports, and that has a saved form."""
    found = getattr(stream_ecos, kind) if kind in stream_ecos.__all__ else None
    return found if hasattr(found, "from_state") else None


def model_to_tree(model: Any) -> dict[str, Any]:
    """The model as a tree for `pack`. It may share arrays with the model, so pack it at once."""
    kind = type(model).__name__
    if _model_class(kind) is None or not hasattr(model, "to_state"):
        raise InputError(f"cannot save a {kind}: expected one of the models that stream_ecos exports")
    return {"kind": kind, "format": FORMAT_VERSION, "state": model.to_state()}


def model_from_tree(tree: dict[str, Any]) -> Any:
    """The inverse of `model_to_tree`, for this format and earlier ones."""
    try:
        if (model_class := _model_class(tree["kind"])) is None:
            raise ValueError(f"unknown kind {tree['kind']!r}")
        return model_class.from_state(migrations.current_model(tree))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ArchiveError(f"it does not hold a valid model: {error}") from error


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path` as versioned, checksummed arrays and JSON. A failure leaves the old file."""
    data = pack(model_to_tree(model))
    target = Path(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It runs no code from the file."""
    try:
        return model_from_tree(unpack(Path(path).read_bytes()))
    except ArchiveError as error:
        raise ArchiveError(f"cannot load {path}: {error}") from error
