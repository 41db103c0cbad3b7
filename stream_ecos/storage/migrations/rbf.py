"""GA-RBF's classifiers, from format 1."""

from typing import Any

import numpy as np


def with_weights(state: dict[str, Any]) -> dict[str, Any]:
    """Every row weighed 1, and no class was ever forgotten, so the classes' counts add up to the rows learned."""
    online = state["online"]
    window = online["window"] | {"weights": np.ones(len(online["window"]["labels"]))}
    return state | {"online": online | {"window": window, "learned": int(online["network"]["support"].sum())}}


def batch_with_reading(state: dict[str, Any]) -> dict[str, Any]:
    """`GARBFClassifier` kept only the text of its categories, and none if it was fitted to numbers."""
    if not (fitted := state.get("fitted")):
        return state
    reading, network = None, fitted["network"]
    if fitted["categories"] is not None:
        names = fitted["names"] or list(range(min(fitted["features"], 20_000)))
        categorical = np.isin(np.arange(len(names)), network["columns"][network["table"][:, 0] != 0]).tolist()
        reading = {"format_1": {"names": names, "categorical": categorical, "texts": fitted["categories"]}}
    return state | {"fitted": fitted | {"reading": reading}}
