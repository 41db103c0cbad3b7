"""Why a detector finds a row strange, in the user's names and units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_ecos.learners.explanations import plain
from stream_ecos.rows import Piece, Reading
from stream_ecos.secos.allocation import Block
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels import strangeness as S
from stream_ecos.secos.network import Network

SHOWN = 5
NOTABLE = 4.6
"""The surprise of one value in a hundred."""
_USUAL_SPREADS = 2.5
"""Mean absolute deviations on each side, within which lie 95% of a normal distribution."""


def explain(network: Network, row: Piece, reading: Reading, x: Mapping[Any, Any]) -> dict[str, Any]:
    """The score and the novelty, and the fields that are out of place, the strangest first."""
    work, recalled = network.working(row.cells, row.terms)
    net, score = network.net, float(recalled.answers[0])
    report = {"score": plain(score), "novelty": float(recalled.novelties[0]), "causes": []}
    if report["score"] is None:
        return report
    names = [reading.names[source] for source in net.inputs["source"][: net.state["n_inputs"]]]
    own = work.per_input[S.SURPRISE, : len(names)]
    blamed = _blamed_by_neighbours(net, work, len(names))
    surprises, causes = np.maximum(own, blamed), dict[Any, dict[str, Any]]()
    for i in np.argsort(-surprises, kind="stable")[:SHOWN].tolist():
        if surprises[i] >= max(NOTABLE, surprises.max() / 8) or (not causes and score > 0.9):
            given, usual = _usual(net, work, i, by_neighbours=blamed[i] > own[i] and own[i] < NOTABLE)
            if net.inputs["part"][i] == L.CODE:
                usual = reading.texts.get(usual[0]), None, None
            causes[names[i]] = {
                "feature": plain(names[i]),
                "value": plain(x.get(names[i])),
                **dict(zip(("usual", "low", "high"), map(plain, usual), strict=True)),
                "given": given
                if given is None or isinstance(given, str)
                else _context(net, work, given, names, x),
                "surprise": float(surprises[i]),
            }
    return report | {"causes": list(causes.values())}


def _blamed_by_neighbours(net: Block, work: Block, n_inputs: int) -> np.ndarray:
    """The surprise of the whole row, shared among the inputs by their parts in its distance from the nearest nodes."""
    row, near = work.per_input[:, :n_inputs], net.incoming[work.active[: work.recall["n_active"]], :n_inputs]
    gaps = np.minimum(np.abs(near - row[L.VALUE]), net.input_table[L.CAP, :n_inputs]).astype(np.float64)
    parts = np.nansum((gaps * row[L.SCALE]) ** 2, axis=0)
    whole = np.interp(work.recall["whole_place"], np.arange(L.PLACES), net.surprises[S.WHOLE])
    return whole * parts / (parts.sum() or 1.0)


def _usual(net: Block, work: Block, i: int, by_neighbours: bool) -> tuple[int | str | None, tuple[Any, ...]]:
    """What the input is compared with, and its usual value there, between a low and a high one."""
    row, table, nodes = work.per_input, net.input_table[:, i], net.incoming[: net.state["n_nodes"]]
    context, origin = int(row[S.GIVEN, i]), net.inputs["origin"][i]
    given: int | str | None = context if context >= 0 and not np.isnan(row[L.VALUE, i]) else None
    if by_neighbours:
        given, nodes = "similar rows", nodes[work.active[: work.recall["n_active"]]]
    elif given is not None and net.inputs["part"][i] == L.CODE:
        like = context - (net.inputs["part"][context] == L.WEEKDAY)
        own, held = (np.floor(x + net.inputs["origin"][like]) for x in (row[L.VALUE, like], nodes[:, like]))
        nodes = nodes[held == own]
    values = nodes[~np.isnan(nodes[:, i]), i].astype(np.float64)
    if not len(values) or table[S.GAPS] > 100 * table[L.COUNT] or L.NUMBER < net.inputs["part"][i] < L.CODE:
        return given, (None, None, None)
    if net.inputs["part"][i] == L.CODE:
        codes, counts = np.unique(values, return_counts=True)
        return given, (int(codes[counts.argmax()]),)
    if isinstance(given, int):
        centre, spread = net.term_weights[work.slots[given], [S.MEAN, S.SPREAD], i].tolist()
        return given, tuple(origin + centre + side * _USUAL_SPREADS * spread for side in (0, -1, 1))
    return given, tuple(origin + np.quantile(values, [0.5, 0.025, 0.975]))


def _context(net: Block, work: Block, i: int, names: list[Any], x: Mapping[Any, Any]) -> str:
    part = net.inputs["part"][i]
    if part == L.CODE:
        return f"{names[i]} = {x.get(names[i])}"
    hour, days = int(work.raw[i - (part == L.WEEKDAY)]), ""
    if part == L.WEEKDAY:
        days = " on working days" if work.raw[i] < S.SATURDAY else " at weekends"
    return f"{names[i]} from {hour:02}:00 to {hour:02}:59{days}"
