"""A SECoS network, from format 1, which saved records as raw words.

Its linear model becomes the wide model's lines, or a regressor's slopes, and its two mixing weights stay. The
parts that it lacked start with nothing to say, so it answers as it did.
"""

from typing import Any

import numpy as np

_COLUMN = "kind misfits changes tiny_changes", "origin factor latest"
_NODE = "label born last_win wins", "mass"
_CLASS = "rows nodes last_seen trials alarm_start", "weight agreement alarm"
_TABLE = """centre deviation reach previous count inverse cap relevance relevance_power slope_power telling
grid_centre grid_density"""
_CATEGORY, _CODE, _SETTLED = 3, 4, 32  # a kind of column, its part today, and the changes that settle one


def _records(words: np.ndarray, integers: str, reals: str) -> dict[str, np.ndarray]:
    fields = [(name, "<i8") for name in integers.split()] + [(name, "<f8") for name in reals.split()]
    records = words.view(fields)
    return {name: records[name] for name, _ in fields}


def _columns(words: np.ndarray) -> dict[str, np.ndarray]:
    columns = _records(words, *_COLUMN)
    coded, unknown = columns["kind"] == _CATEGORY, np.full(len(columns["kind"]), np.nan)
    return columns | {
        "source": np.arange(len(coded)),
        "part": coded * _CODE,
        "changes": np.where(coded, _SETTLED, columns["changes"]),
        "sentinel": unknown,
        "stray": unknown,
    }


def with_named_fields(model: dict[str, Any]) -> dict[str, Any]:
    old = model["network"]
    state, linear = old["state"], old["linear"]
    nodes, inputs, outputs = state["n_nodes"], state["n_features"], state["n_outputs"]
    if [old[name].shape for name in ("incoming", "outgoing", "linear")] != [
        (nodes, inputs),
        (nodes, outputs),
        (inputs + 1, outputs),
    ]:
        raise ValueError("its arrays do not match its sizes")
    adaptive, regression = bool(state["adaptive"]), bool(state["regression"])
    unrounded = adaptive and bool(state["ragged"])
    mixer = np.zeros((8, 7))
    table, records = (
        dict(zip(_TABLE.split(), old["feature_table"], strict=True)),
        _records(old["nodes"], *_NODE),
    )
    fields = {
        "state": state
        | {
            "n_inputs": inputs,
            "unrounded": unrounded,
            "next_review": state["n_learned"],
            "deference": 1.0,
            "telling": bool(state["telling"]),
            "served_error": state["usual_error"],
        },
        "inputs": _columns(old["features"]),
        "input_table": table,
        "target": _columns(old["targets"]),
        "target_table": dict(zip(_TABLE.split(), old["target_table"], strict=True)),
        "classes": _records(old["classes"], *_CLASS),
        "nodes": records | {"wins": np.minimum(records["wins"], 2**30)},
        "incoming": old["incoming"],
        "outgoing": old["outgoing"],
        "mixer": mixer,
    }
    if regression:
        table["slope"] = linear[1:, 0]
    else:
        mixer[-1] = state["vote_weight"], 0.0, state["linear_weight"], state["linear_weight"], 0.0, 1.0, 1.0
        fields["lines"] = np.stack(
            [linear, np.full_like(linear, min(state["n_learned"] / 1000, 0.9))], axis=1
        )
    capacity = {
        "nodes": nodes + 16,
        "inputs": inputs,
        "outputs": 1 if regression else max(outputs, 2) if outputs <= 16 else -(-outputs // 16) * 16,
        "regression": regression,
        "rounded": adaptive and not unrounded,
    }
    parameters = old["parameters"] | {
        "hidden_rate": 0.005 * adaptive,
        "forgetting_rate": 1e-6 * adaptive,
        "label_delay": 0,
    }
    return model | {"network": {"parameters": parameters, "capacity": capacity, "fields": fields}}
