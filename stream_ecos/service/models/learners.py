"""Making the model that a new key, or a new topic, starts with."""

import difflib
from importlib import import_module
from typing import Any

import fsspec
import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.learners.contract import Learner
from stream_ecos.service.settings import ModelSettings, Settings, SettingsError
from stream_ecos.service.settings.label import LABEL_TYPES
from stream_ecos.storage.archive import ArchiveError, unpack
from stream_ecos.storage.models import model_from_tree


def first_model(settings: Settings) -> Learner:
    """The base model if there is one, or else an empty one, with the parameters that the settings give."""
    parameters = settings.model_parameters
    model = _empty(settings.model.learner, parameters).for_tuner()
    if settings.model.base:
        model = _base(settings.model)
        if "kinds" in parameters:
            parameters["kinds"] = (model.parameters["kinds"] or {}) | parameters["kinds"]
        try:
            model.configure(**parameters)
        except InputError as error:
            raise SettingsError(f"model.parameters cannot be given to model.base: {error}") from error
    model.reading.max_columns = settings.records.max_features
    return model


def _base(settings: ModelSettings) -> Learner:
    try:
        with fsspec.open(settings.base, expand=False) as file:
            model = model_from_tree(unpack(file.read()))
    except (OSError, ImportError, ValueError, ArchiveError) as error:
        raise SettingsError(f"model.base: cannot load {settings.base}: {error}") from error
    model = model.for_tuner() if hasattr(model, "for_tuner") else model  # a wrapper gives its live model
    kind = type(model).__name__
    if kind != LEARNERS[settings.learner].class_name:
        raise SettingsError(f"model.base holds a {kind}, but model.learner is {settings.learner!r}")
    return model


def warm_up(settings: ModelSettings) -> None:
    """Load or compile the kernels now, so that neither the first record nor a takeover waits for them."""
    _empty(settings.learner, settings.parameters).serve(np.eye(3), [0, 1, None])
    if settings.per == "topic":
        import_module("river.drift")  # large, and with a model per key not needed until one earns a tuner


def label_type_of(model: Learner) -> str | None:
    """The one type of the classes that it knows, if there is one."""
    types = {LABEL_TYPES.get(type(label)) for label in model.classes}
    return types.pop() if len(types) == 1 else None


def _empty(learner: str, parameters: dict[str, Any]) -> Learner:
    known = LEARNERS[learner].defaults
    for name in parameters.keys() - known.keys():
        (nearest,) = difflib.get_close_matches(name, known, n=1, cutoff=0)
        raise SettingsError(f"model.parameters: {learner} has no {name!r}: did you mean {nearest!r}?")
    try:
        return LEARNERS[learner].make(**parameters)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"model.parameters: {error}") from error
