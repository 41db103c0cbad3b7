"""GA-RBF's stream classifier, from format 1."""

from typing import Any

import numpy as np


def with_weights(state: dict[str, Any]) -> dict[str, Any]:
    """Every row weighed 1, and no class was ever forgotten, so the classes' counts add up to the rows learned."""
    online = state["online"]
    window = online["window"] | {"weights": np.ones(len(online["window"]["labels"]))}
    return state | {"online": online | {"window": window, "learned": int(online["network"]["support"].sum())}}
