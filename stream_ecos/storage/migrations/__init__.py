"""From the trees of format 1 to today's. A tree that does not name its format has format 1.

A step takes a model's state and returns it changed. It knows the old layout only as data, and imports no model.
"""

from collections.abc import Callable
from typing import Any

from stream_ecos.storage.archive import FORMAT_VERSION
from stream_ecos.storage.migrations import estimator, rbf, secos, tuner

Tree = dict[str, Any]

_STEPS: dict[str, list[Callable[[Tree], Tree]]] = {
    "GARBFClassifier": [rbf.batch_with_reading],
    "GARBFStreamClassifier": [estimator.rbf, rbf.with_weights],
    "SECoSClassifier": [estimator.secos, secos.with_named_fields],
    "SECoSRegressor": [estimator.secos, secos.with_named_fields],
}
"""By the kinds of model that format 1 had. A wrapper's tuner and models are migrated as each is opened."""


def current_model(tree: Tree) -> Tree:
    """A model's state in today's format."""
    state = tree["state"]
    if "format" not in tree:
        for step in _STEPS.get(tree["kind"], ()):
            state = step(state)
    return state


def current_tuner(state: Tree) -> Tree:
    return state if "format" in state else tuner.with_phases(state) | {"format": FORMAT_VERSION}
