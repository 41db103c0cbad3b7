"""Saving and loading whole models."""

import os
import uuid
from pathlib import Path
from typing import Any

import stream_ecos
from stream_ecos.errors import InputError
from stream_ecos.storage.archive import ArchiveError, pack, unpack

_KINDS = (
    "GARBFClassifier",
    "GARBFStreamClassifier",
    "SECoSClassifier",
    "SECoSRegressor",
    "SelfOptimisingClassifier",
    "SelfOptimisingRegressor",
)


def model_to_tree(model: Any) -> dict[str, Any]:
    """The model as a tree for `pack`. It may share arrays with the model, so pack it at once."""
    kind = type(model).__name__
    if kind not in _KINDS:
        raise InputError(f"cannot save a {kind}: expected one of {', '.join(_KINDS)}")
    return {"kind": kind, "state": model.to_state()}


def model_from_tree(tree: dict[str, Any]) -> Any:
    """The inverse of `model_to_tree`. Only our own classes can be named."""
    try:
        if tree["kind"] not in _KINDS:
            raise ValueError(f"unknown kind {tree['kind']!r}")
        return getattr(stream_ecos, tree["kind"]).from_state(tree["state"])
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
