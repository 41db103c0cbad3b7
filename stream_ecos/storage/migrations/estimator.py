"""The features and classes of a river estimator, from format 1."""

from typing import Any

import numpy as np

_SECOS_CATEGORY = 3  # the first word of a saved column
_CATEGORY_TAG = 0x7FFC  # the top 16 bits of a cell that holds a category


def _with_reading(state: dict[str, Any], categorical: np.ndarray) -> dict[str, Any]:
    """Each feature keeps its kind, and every class counts as one that has recurred."""
    reading = {"names": state["features"], "categorical": categorical.tolist(), "texts": state["categories"]}
    labels = state["classes"]
    classes = {"labels": labels, "first_rows": [0] * len(labels), "burst_ends": 0, "marks": []}
    return state | {"reading": {"format_1": reading}, "classes": classes}


def secos(state: dict[str, Any]) -> dict[str, Any]:
    words = state["network"]["features"].reshape(-1, 7)
    return _with_reading(state, words[:, 0] == _SECOS_CATEGORY)


def rbf(state: dict[str, Any]) -> dict[str, Any]:
    """A feature is a category if the window holds one for it, or if an input of the network matches one."""
    categorical, network = np.zeros(len(state["features"]), bool), state["online"]["network"]
    held = (state["online"]["window"]["rows"].view(np.int64) >> 48 == _CATEGORY_TAG).any(axis=0)
    categorical[np.flatnonzero(held)] = categorical[network["columns"][network["table"][:, 0] != 0]] = True
    return _with_reading(state, categorical)
