"""A network's nodes, relevances and reasons, in the user's names and units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_ecos.learners.classes import Classes
from stream_ecos.learners.explanations import plain
from stream_ecos.rows import Piece, Reading
from stream_ecos.secos.allocation import Block
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.network import Network

_SHOWN_NODES, _SHOWN_FEATURES, _RIVALS = 5, 10, 16


def _in_units(held: np.ndarray, column: np.void, bent: float, texts: Mapping[int, str]) -> np.ndarray:
    if column["kind"] == L.CATEGORY:
        return np.array([texts.get(code) for code in held.tolist()], object)
    values = held.astype(np.float64)
    if bent:
        values = np.sign(values) * np.expm1(np.abs(values))
    return values / (column["factor"] or 1.0) + column["origin"]


def node_values(net: Block, reading: Reading, nodes: Any) -> dict[Any, np.ndarray]:
    """What these nodes hold of each feature."""
    inputs, bent, held = net.inputs[: net.state["n_inputs"]], net.input_table[L.BENT], net.incoming[nodes]
    own = np.flatnonzero(np.isin(inputs["part"], (L.NUMBER, L.SECONDS, L.CODE)))
    names = reading.names
    return {
        names[inputs["source"][i]]: _in_units(held[:, i], inputs[i], bent[i], reading.texts)
        for i in own[np.argsort(inputs["source"][own])]
    }


def by_column(net: Block, amounts: np.ndarray, width: int) -> np.ndarray:
    """Amounts that are given input by input, summed by column. A direction's is shared among those that make it."""
    inputs, amounts = net.inputs[: len(amounts)], amounts.astype(np.float64)
    if count := net.state["n_directions"]:
        loads = (
            np.abs(net.directions[1 : len(amounts) + 1, :count])
            * net.input_table[L.DEVIATION, : len(amounts), None]
        )
        directions = inputs["part"] == L.DIRECTION
        amounts = np.where(
            directions, 0.0, amounts + loads / (loads.sum(axis=0) + 1e-30) @ amounts[directions]
        )
    effects = inputs["part"] == L.EFFECT
    columns = inputs["source"].copy()
    columns[effects] = columns[columns[effects]]
    return np.bincount(columns, amounts, width)


def _outcomes(net: Block, classes: Classes, nodes: Any) -> tuple[str, np.ndarray]:
    """What each of `nodes` answers."""
    outgoing = net.outgoing[nodes, : net.state["n_outputs"]]
    if net.state["regression"]:
        return "target", _in_units(outgoing[:, 0], net.target[0], 0.0, {})
    return "label", classes.decode(outgoing.argmax(axis=1) if len(outgoing) else np.empty(0))


def relevances(network: Network, reading: Reading) -> dict[Any, float]:
    """A feature that every node holds, and that has never varied, has no part in the distance: its relevance is 0."""
    net = network.net
    table = net.input_table[:, : net.state["n_inputs"]]
    varied = table[L.INVERSE] > 0
    varied[~varied] = np.isnan(net.incoming[: network.n_nodes, np.flatnonzero(~varied)]).any(axis=0)
    counted = varied if net.state["adaptive"] and varied.any() else 1.0
    parts, names = by_column(net, table[L.RELEVANCE] * counted, reading.width), reading.names
    parts = parts / (parts.sum() or 1.0)
    return {names[i]: float(parts[i]) for i in np.argsort(-parts, kind="stable") if names[i] is not None}


def node_table(network: Network, reading: Reading, classes: Classes | None) -> dict[str, Any]:
    """Without `classes`, the nodes answer nothing."""
    net, nodes = network.net, slice(network.n_nodes)
    return {
        "features": node_values(net, reading, nodes),
        **dict([] if classes is None else [_outcomes(net, classes, nodes)]),
        "wins": net.nodes["wins"][nodes].astype(np.int64),
        "age": network.n_learned - net.nodes["born"][nodes],
    }


def explain(
    network: Network, row: Piece, reading: Reading, classes: Classes, x: Mapping[Any, Any]
) -> dict[str, Any]:
    """The parts of the answer, the nodes with the largest shares of the vote, and the features behind both."""
    net, state = network.net, network.net.state
    work, recalled = network.working(row.cells, row.terms)
    report: dict[str, Any] = {
        "novelty": float(recalled.novelties[0]),
        "nodes": [],
        "features": [],
        "parts": [],
    }
    contrast = np.ones(1)
    if not state["regression"] and state["n_outputs"]:
        chances, best = recalled.probabilities[0], int(recalled.answers[0])
        report["probability"], contrast = float(chances[best]), np.eye(1, len(chances), best)[0]
        if len(chances) > 1:
            rival = int((chances - 2 * contrast).argmax())
            report["runner_up"], contrast[rival] = plain(classes.labels[rival]), -1.0
    if network.n_learned:
        effects = _parts(net, work, contrast, float(recalled.answers[0]), recalled.probabilities[0])
        report["parts"] = [{"part": part, "effect": float(effect)} for part, effect in effects.items()]
    if n_active := work.recall["n_active"]:
        active, shares = work.active[:n_active], work.per_active[L.SHARE, :n_active].astype(np.float64)
        shares /= shares.sum() or 1.0
        ranks = [rank for rank in np.argsort(-shares, kind="stable")[:_SHOWN_NODES] if shares[rank] > 0] or [
            0
        ]
        outcome, outcomes = _outcomes(net, classes, active)
        distances = work.per_active[L.DISTANCE] / (work.recall["relevance_total"] if state["adaptive"] else 1)
        report["nodes"] = [
            {
                "node": int(active[rank]),
                outcome: plain(outcomes[rank]),
                "share": float(shares[rank]),
                "distance": float(distances[rank]),
                "wins": int(net.nodes["wins"][active[rank]]),
            }
            for rank in ranks
        ]
        support, wide, used = (
            by_column(net, part, reading.width) for part in _by_input(net, work, shares, contrast)
        )
        support /= np.abs(support).sum() or 1.0
        relevance, leader, names = (
            relevances(network, reading),
            node_values(net, reading, active[ranks[:1]]),
            reading.names,
        )
        report["features"] = [
            {
                "feature": plain(names[i]),
                "value": plain(x.get(names[i])),
                "node_value": plain(leader[names[i]][0]),
                "relevance": relevance[names[i]],
                "support": float(support[i]),
                "linear": float(wide[i]),
            }
            for i in [i for i in np.argsort(-support, kind="stable") if used[i]][:_SHOWN_FEATURES]
        ]
    return report


def _target_spread(net: Block) -> float:
    inverse = float(net.target_table[L.INVERSE, 0]) * net.target[0]["factor"]
    return 1 / inverse if inverse else 0.0


def _parts(
    net: Block, work: Block, contrast: np.ndarray, answer: float, chances: np.ndarray
) -> dict[str, float]:
    """Effects that add up to the estimate, or to the log of the odds of the prediction against the runner-up."""
    state, heard = net.state, work.recall["n_active"] or work.recall["n_terms"]
    if not (state["adaptive"] and heard):
        whole = answer if state["regression"] else contrast @ np.log(np.maximum(chances, 1e-30))
        return {"nodes" if heard else "prior": whole}
    weights = net.mixer[L.MIX, : L.MIX].astype(np.float64)
    nodes, prior, numbers, terms, hidden, *deference = work.parts[:, : len(contrast)] @ contrast * weights
    if state["regression"]:
        spread, centre = (
            _target_spread(net),
            _in_units(net.target_table[L.CENTRE, :1], net.target[0], 0.0, {})[0],
        )
        effects = {
            "wide": (numbers + terms) * spread,
            "hidden": hidden * spread,
            "prior": centre + prior * spread,
        }
        return {"nodes": answer - sum(effects.values()), **effects}
    bias = net.lines[0, L.WEIGHT, : len(contrast)] @ contrast * weights[L.BY_NUMBERS]
    return {
        "nodes": nodes + sum(deference),
        "wide": numbers - bias + terms,
        "hidden": hidden,
        "prior": prior + bias,
    }


def _by_input(net: Block, work: Block, shares: np.ndarray, contrast: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each input: its support, its part in the wide model's effect, and whether the distance used it.

    Support is how much nearer an input puts the row to the voters than to their rivals: the nearest nodes of
    other classes or, for a regressor, nodes at large.
    """
    state, n_nodes, n_inputs = net.state, int(net.state["n_nodes"]), int(net.state["n_inputs"])
    value, scale, absent, standard, knots = work.per_input[: L.KNOT + 1, :n_inputs]
    if state["regression"]:
        rivals = np.arange(0, n_nodes, max(1, n_nodes // _RIVALS))
    else:
        others = np.flatnonzero(net.nodes["label"][:n_nodes] != work.recall["best"])
        rivals = others[np.argsort(work.distances[L.BY_NODE, others])[:_RIVALS]]

    def gaps(nodes: np.ndarray) -> np.ndarray:
        difference = np.minimum(
            np.abs(net.incoming[nodes, :n_inputs] - value), net.input_table[L.CAP, :n_inputs]
        )
        return np.where(np.isnan(difference), absent, difference) * scale

    support = (gaps(rivals).mean(axis=0) if len(rivals) else 0.0) - shares @ gaps(work.active[: len(shares)])
    wide, parts, outputs = np.zeros(n_inputs), net.inputs["part"][:n_inputs], slice(len(contrast))
    if state["adaptive"]:
        numbers = np.flatnonzero(parts <= L.SECONDS)
        wide[numbers] = net.lines[numbers + 1, L.WEIGHT, outputs] @ contrast * standard[numbers]
        if len(net.curves):
            share, knot = np.modf(knots[numbers])
            rows = numbers * L.CURVE_ROWS + knot.astype(np.int64)
            below, above = (net.curves[rows + step, L.WEIGHT, outputs] @ contrast for step in (0, 1))
            wide[numbers] += below + share * (above - below)
        wide *= net.mixer[L.MIX, L.BY_NUMBERS]
        known = np.flatnonzero((parts >= L.SECONDS) & (parts <= L.CODE) & (work.slots[:n_inputs] >= 0))
        weight = net.mixer[L.MIX, L.BY_TERMS] + net.mixer[L.MIX, L.BY_NUMBERS] * state["regression"]
        wide[known] += net.term_weights[work.slots[known], L.WEIGHT, outputs] @ contrast * weight
        wide *= _target_spread(net) if state["regression"] else 1.0
    return support, wide, (scale > 0) & (parts < L.EFFECT)
