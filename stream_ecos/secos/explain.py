"""A network's nodes, relevances and reasons, in the user's names and units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_ecos.learners.classes import Classes
from stream_ecos.rows import Reading
from stream_ecos.secos.kernels import layout
from stream_ecos.secos.kernels.layout import Work
from stream_ecos.secos.network import Network

_SHOWN_NODES, _SHOWN_FEATURES, _RIVALS = 5, 10, 16


def _in_units(held: np.ndarray, column: np.void, texts: Mapping[int, str]) -> np.ndarray:
    if column["kind"] == layout.CATEGORY:
        return np.array([texts.get(code) for code in held.tolist()], object)
    return held.astype(np.float64) / (column["factor"] or 1.0) + column["origin"]


def _outcomes(network: Network, labels: Classes, nodes: Any) -> tuple[str, np.ndarray]:
    """What each of `nodes` answers."""
    learned = network.learned
    outgoing = learned["outgoing"][nodes]
    if network.state["regression"]:
        return "target", _in_units(outgoing[:, 0], learned["targets"][0], {})
    return "label", labels.decode(outgoing.argmax(axis=1) if len(outgoing) else np.empty(0))


def relevances(network: Network, features: Reading) -> dict[Any, float]:
    """A feature that every node holds, and that has never varied, has no part in the distance: its relevance is 0."""
    learned = network.learned
    parts = learned["feature_table"][layout.RELEVANCE].astype(np.float64)
    varied = learned["feature_table"][layout.INVERSE] > 0
    varied[~varied] = np.isnan(learned["incoming"][:, ~varied]).any(axis=0)
    if network.state["adaptive"] and varied.any():
        parts *= varied
    parts /= parts.sum()
    return {features.names[i]: float(parts[i]) for i in np.argsort(-parts, kind="stable")}


def node_table(network: Network, features: Reading, labels: Classes) -> dict[str, Any]:
    learned = network.learned
    columns = zip(features.names, learned["incoming"].T, learned["features"], strict=True)
    outcome, outcomes = _outcomes(network, labels, slice(None))
    return {
        "features": {name: _in_units(held, column, features.texts) for name, held, column in columns},
        outcome: outcomes,
        "wins": learned["nodes"]["wins"].copy(),
        "age": network.state["n_learned"] - learned["nodes"]["born"],
    }


def novelty(network: Network, work: Work) -> float:
    """d / (d + usual d) for the nearest node; under the paper's rules, d itself."""
    recall = work.recall[0]
    if not recall["n_active"]:
        return 1.0
    distance = float(recall["distance"])
    if not network.state["adaptive"] or not distance:
        return distance
    return distance / (distance + max(float(network.state["usual_distance"]), 1e-6))


def plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def explain(
    network: Network, work: Work, features: Reading, labels: Classes, x: Mapping[Any, Any]
) -> dict[str, Any]:
    """The nodes with the largest shares of the vote, and the features that most set them apart.

    A feature's `support` is how much nearer it puts the row to the voters than to their rivals: the nearest
    nodes of other classes or, for a regressor, nodes at large. `linear` is its part in the linear model's score.
    """
    recall, learned, state = work.recall[0], network.learned, network.state
    n_active, n_features = recall["n_active"], len(features.names)
    report: dict[str, Any] = {"novelty": novelty(network, work), "nodes": [], "features": []}
    if not n_active:
        return report
    active, shares = work.active[:n_active], work.per_active[layout.SHARE, :n_active].astype(np.float64)
    shares /= shares.sum() or 1.0
    outcome, outcomes = _outcomes(network, labels, active)
    ranks = [rank for rank in np.argsort(-shares, kind="stable")[:_SHOWN_NODES] if shares[rank] > 0] or [0]
    for rank in ranks:
        report["nodes"].append(
            {
                "node": int(active[rank]),
                outcome: plain(outcomes[rank]),
                "share": float(shares[rank]),
                "distance": float(
                    work.per_active[layout.DISTANCE, rank]
                    / (recall["relevance_total"] if state["adaptive"] else 1)
                ),
                "wins": int(learned["nodes"]["wins"][active[rank]]),
            }
        )

    value, scale, absent, standard = work.per_feature[: layout.PULL, :n_features]
    slopes = learned["linear"][1:]
    if state["regression"]:
        rivals = np.arange(0, network.n_nodes, max(1, network.n_nodes // _RIVALS))
        linear = standard * slopes[:, 0]
    else:
        others = np.flatnonzero(learned["nodes"]["label"] != recall["best"])
        rivals = others[np.argsort(work.distances[layout.BY_NODE, others])[:_RIVALS]]
        linear = standard * (slopes[:, recall["best"]] - slopes.mean(axis=1)) * state["linear_weight"]

    def gaps(nodes: np.ndarray) -> np.ndarray:
        difference = np.minimum(
            np.abs(learned["incoming"][nodes] - value), learned["feature_table"][layout.CAP]
        )
        return np.where(np.isnan(difference), absent, difference) * scale

    support = (gaps(rivals).mean(axis=0) if len(rivals) else 0.0) - shares @ gaps(active)
    support /= np.abs(support).sum() or 1.0
    relevance, leader = relevances(network, features), learned["incoming"][active[ranks[0]]]
    for i in [i for i in np.argsort(-support, kind="stable") if scale[i]][:_SHOWN_FEATURES]:
        name = features.names[i]
        report["features"].append(
            {
                "feature": plain(name),
                "value": plain(x[name]),
                "node_value": plain(_in_units(leader[i : i + 1], learned["features"][i], features.texts)[0]),
                "relevance": relevance[name],
                "support": float(support[i]),
                "linear": float(linear[i]),
            }
        )
    return report


def _table(rows: list[dict[str, Any]]) -> str:
    cells = [list(rows[0])] + [
        [f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def as_text(report: dict[str, Any]) -> str:
    heading = f"Prediction: {report['prediction']!r}, novelty {report['novelty']:.2f}"
    tables = [_table(report[part]) for part in ("nodes", "features") if report[part]]
    return "\n\n".join([heading, *(tables or ["No node is comparable with this row."])])
