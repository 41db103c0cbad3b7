"""The arrays that make up a network, and those that a call borrows to work in.

A network's *inputs* are what its nodes hold. Each comes from a column of the row, or from other inputs.
Tables named `*_table` and `per_*` are float32 with a row for each constant listed here, and columns padded
to whole lanes. Fields and rows are saved by name, so one can be added if it may start as zero.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_ecos.secos.kernels.buffers import Members, opener

TILE = 64
"""Nodes whose distances are summed together in registers."""


def _record(**names_by_type: str) -> np.dtype:
    fields = [(name, f"<{kind}") for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(fields, align=True)


STATE = _record(
    # Counts. Times count learned rows. `hand`: where the search for a node to evict goes on.
    # `period`: see `periods`. `n_sources`: the columns that have inputs. `n_coded`: the inputs that have terms.
    i8="""max_nodes active_nodes label_delay n_nodes n_inputs n_columns n_sources n_coded n_outputs n_terms term_limit
    first_direction n_directions n_learned n_adapted n_rehearsed added merged evicted unit_changes hand last_label
    trials alarm_start next_review period period_start period_end""",
    # `changes` and `expected_changes` are decayed counts of label changes. `*_power` are mean squared gradients.
    f8="""sensitivity_threshold error_threshold learning_rate_one learning_rate_two aggregation_distance
    aggregation_difference relevance_rate linear_rate hidden_rate forgetting_rate
    total_weight changes expected_changes usual_distance usual_error agreement alarm sharpness sharpness_power
    deference unjudged word_variance word_power wide_error period_sum period_squares former_sum former_squares
    dependence hidden_error hidden_steps served_error former_served_error widening bound""",
    # `ragged`: some node lacks a value or holds a category. `signed`: some node holds a negative value.
    # `settled`: no input's origin or unit is in doubt. `unrounded`: the search may not use the grid.
    i1="adaptive regression ragged signed settled telling unrounded",
)

# An input or a regression target. A node holds (value - origin) * factor, bent if the tail is heavy.
# `stray` is the last value that lay far out, and `run_*` describe the latest run of unusual values.
COLUMN = _record(
    f8="origin factor latest sentinel stray run_mean run_spread",
    i4="source",
    i2="misfits run_rows",
    i1="kind part lane changes tiny_changes",
)
UNSEEN, CONSTANT, NUMERIC, CATEGORY = range(4)

# The parts. An `EFFECT` is what the wide model knows of the term of input `source`, for output `lane`.
NUMBER, SECONDS, HOUR, WEEKDAY, CODE, EFFECT, DIRECTION = range(7)

# `mass` multiplies the node's vote. `error` is a regressor's.
NODE = _record(i8="born last_win", i4="label wins", f4="mass former_mass error former_error")

# `agreement` is how often the class was both predicted and true, of the `trials` where it was either.
CLASS = _record(i8="rows nodes last_seen trials alarm_start", f8="weight agreement alarm readout_power")

TERM = _record(i8="key", i4="period", f4="uses")

# What only a detector has; see `detection`. `n_normal` counts the rows learned as normal since it last started
# afresh, and `reviewed` is that count at the last review. Nodes born before `trusted` are past their probation.
DETECTOR = _record(
    i8="warm_up probation patience memory n_normal reviewed reviews trusted changes",
    f8="rate alarming allowance fields floor handicap",
)
PLACES = 128

# Rows of a column table. `INVERSE` is 1 / spread; `CAP` bounds a difference; `SLOPE` is a regressor's.
TABLE_ROWS = """centre deviation reach previous count inverse cap relevance relevance_power slope_power telling
grid_centre grid_density bent step run slope former_slope""".split()  # noqa: SIM905
CENTRE, DEVIATION, REACH, PREVIOUS, COUNT, INVERSE, CAP, RELEVANCE, RELEVANCE_POWER, SLOPE_POWER = range(10)
TELLING, GRID_CENTRE, GRID_DENSITY, BENT, STEP, RUN, SLOPE, FORMER_SLOPE = range(10, 18)

# Rows of a weight of the wide model. `SURENESS` is the share of its first variance that evidence has removed.
WEIGHT, SURENESS, FORMER = range(3)

KNOTS, CURVE_ROWS = 14, 16
"""An input's curve has a row for each knot, one for a missing value, and one for the straight line."""

LIVE, MEAN = range(2)
"""The hidden layer learns with one set of weights, and answers with their running mean."""

# The parts of an answer. `mixer` has their weights in its last row, under the rows of their covariance.
PARTS = "nodes", "prior", "numbers", "terms", "hidden", "deference", "recognition"
BY_NODES, BY_PRIOR, BY_NUMBERS, BY_TERMS, BY_HIDDEN, BY_DEFERENCE, BY_RECOGNITION, MIX = range(8)

# Rows of `per_input` and `per_output`, which both start with the encoded `VALUE`.
VALUE, SCALE, ABSENT, STANDARD, KNOT, OFFSET, PULL, REHEARSED_STANDARD, REHEARSED_KNOT = range(9)
PACKED_VALUE, PACKED_SCALE, PACKED_LIMIT, PACKED_INSTEAD = range(9, 13)
VOTE, OUTPUT, ERROR, SCORE, DOUBT, CURVATURE, WORDS_SCORE, NUMBERS_SCORE = range(1, 9)

# Rows of `per_active`, a lane for each active node, nearest first. They have room for as many again.
DISTANCE, LOG_RATIO, SHARE, CREDIT, SPARE = range(5)

# Rows of `distances`.
BY_NODE, BY_SLOT, DENOMINATOR = range(3)

RECALL = _record(
    # `edition` and `learned` say for which network, at which moment, all this was worked out.
    i8="edition learned n_present n_numbers n_terms n_active late spared best negative backwards",
    u8="terms_sum",
    f8="input_total relevance_total floor activation distance base error_scale error pull"
    " whole_place final_place surprise",
)

NET: Members = {
    "state": (STATE, 0),
    "inputs": (COLUMN, 1),
    "input_table": ("<f4", 2),
    "target": (COLUMN, 1),  # a regressor's one
    "target_table": ("<f4", 2),
    "classes": (CLASS, 1),
    "nodes": (NODE, 1),
    "incoming": ("<f4", 2),  # nodes by inputs; NaN where a node has no value
    "outgoing": ("<f4", 2),  # nodes by outputs
    "former_outgoing": ("<f4", 2),  # see `periods`
    "directions": ("<f4", 2),  # inputs by directions, after a row of offsets
    "lines": ("<f4", 3),  # the bias and then each input, by weight rows, by outputs
    "curves": ("<f4", 3),  # `CURVE_ROWS` for each input, likewise
    "terms": (TERM, 1),
    "term_weights": ("<f4", 3),
    "hidden": ("<f4", 3),  # `LIVE` and `MEAN`, by `CURVE_ROWS` for each input, by units
    "readout": ("<f4", 3),  # `LIVE` and `MEAN`, by outputs, by units
    "unit_power": ("<f4", 2),
    "mixer": ("<f4", 2),
    "errors": ("<f4", 2),  # see `intervals`; then a row with the mixer's former weights
    "detector": (DETECTOR, 1),
    "tallies": ("<f4", 2),  # a detector's views by `PLACES`; see `strangeness`
    "surprises": ("<f4", 2),
    # The rest is derived, and not saved.
    "edition": ("<i8", 1),  # changes whenever Python changes the network
    "tiles": ("<f4", 3),  # for the search: tiles by (total, then inputs) by TILE slots; or see `grid`
    "births": ("<f4", 2),  # each node's `born`, as a `stamp`
    # Where distances were worked out beforehand, only nodes that have changed since take a slot in the tiles.
    "slot_of": ("<i8", 1),  # by node; -1 for none
    "node_of": ("<i8", 1),  # by slot, after the count of slots in use
}

WORK: Members = {
    "recall": (RECALL, 0),
    "cells": ("<f8", 1),  # those last recalled
    "raw": ("<f8", 1),  # by input, before encoding
    "raw_target": ("<f8", 1),
    "keys": ("<i8", 1),  # by input: its term's key, or 0
    "slots": ("<i8", 1),  # by input: where its term is, or -1
    "present": ("<u4", 1),  # the inputs that the row has
    "numbers": ("<u4", 1),  # the inputs that have a line and a curve
    "active": ("<u4", 1),  # the nearest nodes
    "candidates": ("<u4", 1),  # nodes that may be among them
    "distances": ("<f4", 2),
    "per_input": ("<f4", 2),
    "per_output": ("<f4", 2),
    "per_active": ("<f4", 2),
    "per_unit": ("<f4", 2),
    "parts": ("<f4", 2),  # `PARTS` by outputs
}

Net: TypeAlias = Any
Work: TypeAlias = Any
"""In a kernel, values with the members of `NET` and `WORK` as attributes."""
open_net, open_work = opener("net", NET), opener("work", WORK)

# A step recalls row `row` with the network at address `network`, and then learns it unless `weight` is zero.
# `delay` is the rows learned since this one was answered, or -1 for the network's `label_delay`.
# `target` and `answer` are class numbers or quantities; class -1 is no answer. `margin` is half an interval.
STEPS = _record(i8="network row delay", f8="target weight answer novelty margin")
REBUILD = -1
"""As a step's row: rebuild what is derived, and evict down to the budget."""


class Batch(NamedTuple):
    steps: np.ndarray
    cells: np.ndarray  # rows by columns; see `rows.cells`
    starts: np.ndarray  # as in `rows.cells.Terms`, or empty if no row has terms
    hashes: np.ndarray
    amounts: np.ndarray
    probabilities: np.ndarray  # steps by classes, or no rows if they are not wanted
    known: np.ndarray  # rows by nodes: distances that were worked out beforehand, if any
    coverage: float  # of the intervals, or 0 if they are not wanted
