"""A network that learns what is normal: its changes of shape, and how it accepts a lasting change."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from stream_ecos.secos import calibration, growth, saving
from stream_ecos.secos.allocation import Capacity
from stream_ecos.secos.kernels import layout as L
from stream_ecos.secos.kernels import strangeness as S
from stream_ecos.secos.kernels.detection import STREAM
from stream_ecos.secos.kernels.terms import WAYS
from stream_ecos.secos.network import Network
from stream_ecos.secos.parameters import NUMERIC, DetectorParameters, Parameters

TERM_BYTES = 4_000_000
"""The most that contexts may take."""
MOSTLY = 0.8
"""A change replaces what was normal if it has held for this share of the rows since it began."""

_STILL = Parameters(
    **{field.name: 0 for field in NUMERIC} | {"max_nodes": 1, "active_nodes": S.NEAR}, rules="adaptive"
)
"""Nodes are rows, which neither move nor have outputs."""


class DetectorNetwork(Network):
    __slots__ = ("settings",)

    def __init__(self, settings: DetectorParameters) -> None:
        self._adopt(Capacity(L.TILE, 0, 1, regression=False, rounded=False, detection=True))
        state = self.net.state
        state["adaptive"] = state["unrounded"] = state["n_outputs"] = 1
        self._start()
        self.set(settings)

    def _start(self) -> None:
        net = self.net
        net.state["next_review"] = self.n_learned + calibration.FIRST_REVIEW
        net.detector["fields"] = net.detector["floor"] = 1.0

    def set(self, settings: DetectorParameters) -> None:
        self.settings, detector = settings, self.net.detector[0]
        for name in ("warm_up", "probation", "patience", "memory"):
            detector[name] = getattr(settings, name)
        detector["rate"] = rate = max(settings.false_alarm_rate, 1e-3)
        detector["alarming"] = -math.log(rate)
        self.configure(dataclasses.replace(_STILL, max_nodes=settings.max_nodes))

    def copy(self, *, room: int = 0, known: np.ndarray | None = None) -> Self:
        twin = super().copy(room=room)
        twin.settings = self.settings
        return twin

    def _make_room(self, cells: np.ndarray, target: float, n_terms: int, delay: int) -> None:
        if self.n_learned >= self.net.state["next_review"]:
            self._accept_change()
            calibration.calibrate(self.net)
        old, room = self.net, self.capacity
        state, new = old.state, growth.new_inputs(old, cells, 1)
        if state["n_nodes"] == room.nodes < state["max_nodes"]:
            room = room._replace(nodes=min(2 * room.nodes, int(state["max_nodes"])))
        if (n_inputs := int(state["n_inputs"]) + len(new)) > room.inputs:
            room = room._replace(inputs=max(n_inputs, room.inputs * 9 // 8))
        coded = int(state["n_coded"]) + sum(part != L.NUMBER for _, part, _ in new)
        state["term_limit"] = limit = max(TERM_BYTES // (16 * max(room.inputs, 16) * WAYS), 8) * WAYS
        slots = max(room.terms, WAYS)
        while (
            slots < limit and S.SLOTS_A_TERM * (state["n_terms"] + 1 + coded * (S.MOST_CONTEXTS + 1)) > slots
        ):
            slots *= 2
        self.resize(room._replace(terms=min(slots, limit)))
        if len(old.terms) not in (0, self.capacity.terms):
            growth.rehash(old, self.net)
        if new:
            self._add_inputs(new)

    def _add_inputs(self, new: list[growth.NewInput]) -> None:
        net = self.net
        added = slice(int(net.state["n_inputs"]), int(net.state["n_inputs"]) + len(new))
        growth.add_inputs(net, new)
        inputs = net.inputs[added]
        inputs["kind"][inputs["part"] != L.CODE], inputs["factor"] = L.NUMERIC, 1.0
        net.input_table[L.REACH, added], net.input_table[S.STEADINESS, added] = calibration.UNMEASURED, 1.0
        net.input_table[L.INVERSE, added] = 0.0

    def _accept_change(self) -> None:
        """Once the stream's disturbance has outlasted `patience`, start afresh, or learn it beside what is normal."""
        net, detector = self.net, self.net.detector[0]
        for slot in np.flatnonzero(net.terms["key"] == STREAM):
            status = net.term_weights[slot, S.STATUS]
            if status[S.LASTED] < detector["patience"]:
                return
            detector["changes"] += 1
            if status[S.LASTED] >= MOSTLY * (status[S.LASTED] + status[S.QUIET]):
                self._start_afresh()
                return
            kept = max(min(detector["n_normal"], detector["patience"] // 2), detector["warm_up"])
            calibration.fade(net, min(kept / detector["n_normal"], 1.0))
            detector["n_normal"] = detector["reviewed"] = kept
            net.term_weights[:, S.STATUS, S.UNREST :] = 0.0
            status[S.GRACE] = detector["patience"]

    def _start_afresh(self) -> None:
        net, state = self.net, self.net.state
        inputs = net.inputs[: state["n_inputs"]]
        known = list(
            zip(inputs["source"].tolist(), inputs["part"].tolist(), inputs["lane"].tolist(), strict=True)
        )
        for array in (net.inputs, net.input_table, net.terms, net.term_weights, net.tallies, net.surprises):
            array[:] = 0
        state["evicted"] += state["n_nodes"]
        state["n_nodes"] = state["n_inputs"] = state["n_terms"] = state["ragged"] = net.classes["nodes"] = 0
        net.detector[["n_normal", "reviewed", "reviews"]] = 0
        self._start()
        self._add_inputs(known)

    def clear_column(self, column: int) -> None:
        net = self.net
        kept = np.flatnonzero(net.inputs["source"][: net.state["n_inputs"]] != column)
        for views in (net.tallies, net.surprises):
            growth.close_up(views[S.FIRST_INPUT :], 0, kept)
        growth.close_up(net.term_weights[:, : S.STATUS], 2, kept)
        super().clear_column(column)

    def to_state(self) -> dict[str, Any]:
        return saving.to_state(self) | {"settings": dict(vars(self.settings))}

    @classmethod
    def from_state(cls, tree: dict[str, Any], n_columns: int) -> Self:
        plain, network = saving.from_state(tree, n_columns), object.__new__(cls)
        room = plain.capacity
        if not room.detection or room.rounded or plain.net.inputs["part"].max(initial=0) >= L.EFFECT:
            raise ValueError("its network is not a detector's")
        network._adopt(room, plain.net)
        network.set(DetectorParameters(**tree["settings"]))
        return network
