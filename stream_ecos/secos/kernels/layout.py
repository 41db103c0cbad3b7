"""The arrays that make up a network, and those that a call borrows to work in.

Tables named `*_table` and `per_*` are float32 with a row for each constant listed here, and columns padded
to whole lanes.
"""

from typing import NamedTuple

import numpy as np

TILE = 64
"""Nodes whose distances are summed together in registers."""


def _record(integers: str, reals: str) -> np.dtype:
    return np.dtype([(name, "<i8") for name in integers.split()] + [(name, "<f8") for name in reals.split()])


STATE = _record(
    # The parameters, then what is learned. `ragged`: some node lacks a value or holds a category.
    # `signed`: some node holds a negative value. `settled`: no feature's origin or unit is in doubt.
    # `hand`: where the search for a node to evict goes on.
    """adaptive regression max_nodes active_nodes
    n_nodes n_features n_outputs n_learned n_adapted added merged evicted ragged signed settled hand last_label
    trials alarm_start telling""",
    # `changes` and `expected_changes` are decayed counts of label changes. `*_power` are mean squared gradients.
    """sensitivity_threshold error_threshold learning_rate_one learning_rate_two
    aggregation_distance aggregation_difference relevance_rate linear_rate
    total_weight changes expected_changes usual_distance usual_error agreement alarm
    sharpness sharpness_power vote_weight vote_power linear_weight linear_power bias_power""",
)

# A feature or a regression target. A node holds (value - origin) * factor.
COLUMN = _record("kind misfits changes tiny_changes", "origin factor latest")
UNSEEN, CONSTANT, NUMERIC, CATEGORY = range(4)

# `mass` multiplies the node's vote. Times count learned rows.
NODE = _record("label born last_win wins", "mass")

# `agreement` is how often the class was both predicted and true, of the `trials` where it was either.
CLASS = _record("rows nodes last_seen trials alarm_start", "weight agreement alarm")

# Rows of a column table. `INVERSE` is 1 / spread; `CAP` bounds a difference.
CENTRE, DEVIATION, REACH, PREVIOUS, COUNT, INVERSE, CAP = range(7)
RELEVANCE, RELEVANCE_POWER, SLOPE_POWER, TELLING, GRID_CENTRE, GRID_DENSITY = range(7, 13)
NEW_COLUMN = np.array([0, 0, 0, 0, 0, 0, np.inf, 1, 0, 0, 0, 0, 0], np.float32)[:, None]

# Rows of `per_feature` and `per_output`, which both start with the encoded `VALUE`.
VALUE, SCALE, ABSENT, STANDARD, PULL, PACKED_VALUE, PACKED_SCALE = range(7)
VOTE, EVIDENCE, LINEAR, OPINION, OUTPUT, ERROR = range(1, 7)

# Rows of `per_active`, a lane for each active node, nearest first. They have room for as many again.
DISTANCE, LOG_RATIO, SHARE, CREDIT, SPARE = range(5)

# Rows of `distances`.
BY_NODE, BY_SLOT, DENOMINATOR = range(3)

RECALL = _record(
    # `learned`: the value of `n_learned` for which all this was worked out, or -1.
    "learned n_present n_active best negative backwards",
    "input_total relevance_total floor activation distance",
)


class Net(NamedTuple):
    state: np.ndarray  # one STATE
    features: np.ndarray  # COLUMN for each feature
    feature_table: np.ndarray
    targets: np.ndarray  # COLUMN for each regression output
    target_table: np.ndarray
    classes: np.ndarray  # CLASS for each output
    nodes: np.ndarray  # NODE for each node
    incoming: np.ndarray  # nodes by features; NaN where a node has no value
    outgoing: np.ndarray  # nodes by outputs
    linear: np.ndarray  # a row of biases, then a row for each feature, by outputs

    # Derived from `incoming` for the search: tiles by (total, then features) by TILE slots; or see `grid`.
    tiles: np.ndarray
    # Rows by nodes: distances worked out beforehand. With these, only nodes that changed since take a slot.
    known: np.ndarray
    slot_of: np.ndarray  # by node; -1 for none
    node_of: np.ndarray  # by slot, after the count of slots in use


class Work(NamedTuple):
    recall: np.ndarray  # one RECALL
    row: np.ndarray  # the raw values last recalled
    present: np.ndarray  # the features that the row has
    active: np.ndarray  # the nearest nodes
    candidates: np.ndarray  # nodes that may be among them
    distances: np.ndarray
    per_feature: np.ndarray
    per_output: np.ndarray
    per_active: np.ndarray


class Batch(NamedTuple):
    """Step i recalls row `order[i]` into `answers[i]`, then learns it unless `weights[i]` is zero."""

    values: np.ndarray  # rows by features, float64; see `columns.category`
    targets: np.ndarray  # rows by outputs, or one column of class numbers
    order: np.ndarray
    weights: np.ndarray
    answers: np.ndarray  # like `targets`, a row for each step; class -1 is no answer
    probabilities: np.ndarray  # steps by classes, or no rows if they are not wanted
