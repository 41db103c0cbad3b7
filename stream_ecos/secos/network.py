"""A network's arrays: allocating, growing, copying and saving them, and handing them to the compiled loop."""

import dataclasses
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, Self

import numba
import numpy as np

from stream_ecos.learners.simd import WIDTH
from stream_ecos.secos.allocation import aligned, allocate, allocate_work, in_use, round_up
from stream_ecos.secos.kernels import adapt, layout
from stream_ecos.secos.kernels.layout import Batch, Net, Work
from stream_ecos.secos.kernels.step import compiled_loop
from stream_ecos.secos.parameters import Parameters

Loop = Callable[[Net, Work, Batch, int], int]

_NO_STEPS = Batch(
    np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int64), np.empty(0), np.empty((0, 0)), np.empty((0, 0))
)
_SPARE_NODES = 16
_FIELDS = layout.STATE.names or ()
_NUMERIC_PARAMETERS = {field.name for field in dataclasses.fields(Parameters)} - {"rules"}


@functools.cache
def loop() -> Loop:
    """The compiled loop. The first call in an installation compiles it; later processes load it from a cache."""
    net = allocate(2, 2, 2, True)
    return compiled_loop(numba.typeof(net), numba.typeof(allocate_work(net)), numba.typeof(_NO_STEPS))


class _Desk:
    """The buffers for one call, kept for the next: working arrays, and a batch of one row."""

    __slots__ = ("answer", "batch", "fill", "memory", "width", "with_probabilities", "work")

    def __init__(self, net: Net, width: int) -> None:
        self.width, self.work = width, allocate_work(net)
        memory, outputs = np.zeros(width + 2), len(net.classes)
        answers = np.zeros((1, outputs))
        row, target, weight = memory[None, 2:], memory[None, :1], memory[1:2]
        self.batch = Batch(row, target, np.zeros(1, np.int64), weight, answers, _NO_STEPS.probabilities)
        self.with_probabilities = self.batch._replace(probabilities=np.zeros((1, outputs)))
        self.memory, self.answer = memory.data, answers[0].data
        self.fill = struct.Struct(f"{width + 2}d").pack_into


class Network:
    """A SECoS over numbered features and outputs. With `targets` it regresses that many; with none it classifies.

    Any number of threads may recall at once, but nothing else may use a network while it learns.
    """

    def __init__(self, parameters: Parameters, targets: int = 0) -> None:
        self._adopt(allocate(_SPARE_NODES, 0, max(targets, 1), targets > 0))
        state = self.state
        state["regression"], state["n_outputs"] = targets > 0, targets
        state["sharpness"] = adapt.FIRST_SHARPNESS
        state["vote_weight"], state["linear_weight"] = adapt.FIRST_VOTE_WEIGHT, adapt.FIRST_LINEAR_WEIGHT
        self.configure(parameters)

    def _adopt(self, net: Net) -> None:
        self.net = net
        self.state = net.state[0]
        self._desks: list[_Desk] = []  # those not in use; they suit only the present arrays and parameters

    def configure(self, parameters: Parameters) -> None:
        """Take new parameters. A smaller budget evicts at once."""
        self.parameters = parameters
        self.state["adaptive"] = parameters.rules == "adaptive"
        for name in _NUMERIC_PARAMETERS:
            self.state[name] = getattr(parameters, name)
        self._desks = []
        if self.n_nodes > parameters.max_nodes:
            self._refresh()

    @property
    def n_nodes(self) -> int:
        return int(self.state["n_nodes"])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.net)

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return in_use(self.net, *self._sizes())

    def _sizes(self) -> tuple[int, int, int]:
        return self.n_nodes, int(self.state["n_features"]), int(self.state["n_outputs"])

    def _refresh(self) -> None:
        if self.n_nodes:
            loop()(self.net, allocate_work(self.net), _NO_STEPS, 0)

    def reserve(self, features: int = 0, outputs: int = 0, nodes: int = 0) -> None:
        """Make room for so many. Room grows in proportion, so that growing one at a time stays cheap."""
        old, desks = self.net, self._desks
        room = len(old.nodes), len(old.features), len(old.classes)
        if nodes <= room[0] and features <= room[1] and outputs <= room[2]:
            return
        more_nodes = min(room[0] + max(room[0] // 4, _SPARE_NODES), self.parameters.max_nodes)
        self._adopt(
            allocate(
                room[0] if nodes <= room[0] else max(nodes, more_nodes),
                room[1] if features <= room[1] else max(features, room[1] * 5 // 4),
                room[2] if outputs <= room[2] else round_up(max(outputs, room[2] * 5 // 4), WIDTH),
                bool(self.state["regression"]),
                old,
            )
        )
        if self.net.tiles is old.tiles and self.net.classes is old.classes:
            self._desks = desks

    def _take_desk(self, width: int) -> _Desk:
        try:
            desk = self._desks.pop()
        except IndexError:
            desk = None
        if desk is None or desk.width != width:
            if not self.state["n_features"] <= width <= len(self.net.features):
                raise ValueError(
                    f"rows of {width} values for a network of {self.state['n_features']} features"
                )
            desk = _Desk(self.net, width)
        return desk

    def step(
        self,
        values: Sequence[float],
        target: float = 0.0,
        weight: float = 0.0,
        into: list[float] | None = None,
    ) -> float:
        """`run` for one row and one output, at a tenth of the overhead. Room must have been reserved.

        Class probabilities, if wanted, are added to `into`, with padding after them. Raises `struct.error`, having
        changed nothing, if a value is not a number.
        """
        desk = self._take_desk(len(values))
        try:
            desk.fill(desk.memory, 0, target, weight, *values)
            if loop()(self.net, desk.work, desk.batch if into is None else desk.with_probabilities, 0):
                if into is not None:
                    into += desk.with_probabilities.probabilities[0].tolist()
                return desk.answer[0]
        finally:
            self._desks.append(desk)
        self.reserve(nodes=self.n_nodes + 1)
        return self.step(values, target, weight, into)

    def working(self, values: Sequence[float]) -> Work:
        """Recall one row, and return all that was worked out on the way."""
        desk = self._take_desk(len(values))
        desk.fill(desk.memory, 0, 0.0, 0.0, *values)
        loop()(self.net, desk.work, desk.batch, 0)
        return desk.work

    def run(
        self,
        values: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        order: np.ndarray | None = None,
        *,
        classes: int = 0,
        probabilities: bool = False,
    ) -> Batch:
        """Take the steps that `Batch` describes, and return it filled in. By default a step is a row.

        Features and classes are numbered in the order in which rows that are learned first show them;
        `classes` is how many there will be afterwards.
        """
        values = np.require(values, np.float64, ["C", "A"])
        order = np.arange(len(values)) if order is None else np.require(order, np.int64, ["C", "A"])
        n_outputs = int(self.state["n_outputs"])
        width = n_outputs if self.state["regression"] else 1
        batch = Batch(
            values,
            np.require(targets, np.float64, ["C", "A"]).reshape(len(values), width),
            order,
            np.require(weights, np.float64, ["C", "A"]).reshape(len(order)),
            np.empty((len(order), width)),
            np.zeros((len(order) * probabilities, max(classes, n_outputs))),
        )
        self.reserve(values.shape[1], classes)
        done = 0
        while done < len(order):
            desk = self._take_desk(values.shape[1])
            done = loop()(self.net, desk.work, batch, done)
            self._desks.append(desk)
            if done < len(order):
                self.reserve(
                    nodes=min(self.n_nodes + min(len(order) - done, 1024), self.parameters.max_nodes)
                )
        return batch

    def copy(self, *, room: int = _SPARE_NODES, known: np.ndarray | None = None) -> Self:
        """An independent network, with room for `room` more nodes.

        With `known` from `distances_to(values)`, the copy searches only the nodes that it has changed. It may
        then run only on those `values`, and must not outgrow its room.
        """
        twin = object.__new__(type(self))
        twin.parameters = self.parameters
        nodes = max(self.n_nodes + room, 1)
        net = allocate(nodes, len(self.net.features), len(self.net.classes), bool(self.state["regression"]))
        net.state[0] = self.state
        for new, old in zip(in_use(net, *self._sizes()).values(), self.learned.values(), strict=True):
            new[...] = old
        if known is not None:
            twin._adopt(
                net._replace(known=known, slot_of=np.full(nodes, -1), node_of=np.zeros(nodes + 1, np.int64))
            )
        else:
            twin._adopt(net)
            twin._refresh()
        return twin

    def distances_to(self, values: np.ndarray) -> np.ndarray:
        """Rows by nodes. Only under the paper's rules do they stay true while the network learns."""
        known = aligned((len(values), round_up(self.n_nodes, WIDTH)))
        desk = self._take_desk(values.shape[1])
        desk.batch.weights[0] = 0.0
        for row, distances in zip(values, known, strict=True):
            desk.batch.values[0] = row
            loop()(self.net, desk.work, desk.batch, 0)
            distances[:] = desk.work.distances[layout.BY_NODE, : len(distances)]
        return known

    def to_state(self) -> dict[str, Any]:
        """Arrays of records are saved as their 64-bit words, so a change to a record needs a new format."""
        tree: dict[str, Any] = {
            "parameters": dict(vars(self.parameters)),
            "state": {
                name: value
                for name, value in zip(_FIELDS, self.state.item(), strict=True)
                if name not in _NUMERIC_PARAMETERS
            },
        }
        for name, array in self.learned.items():
            tree[name] = (array.view(np.int64) if array.dtype.names else array).copy()
        return tree

    @classmethod
    def from_state(cls, tree: dict[str, Any]) -> Self:
        """The inverse of `to_state`. It raises `ValueError` rather than let a kernel index out of bounds."""
        saved = tree["state"]
        nodes, features, outputs = saved["n_nodes"], saved["n_features"], saved["n_outputs"]
        shapes = [tree[name].shape for name in ("incoming", "outgoing", "linear", "feature_table")]
        if shapes != [
            (nodes, features),
            (nodes, outputs),
            (features + 1, outputs),
            (len(layout.NEW_COLUMN), features),
        ]:
            raise ValueError("its arrays do not match its sizes")
        if (nodes or saved["regression"]) and not outputs:
            raise ValueError("it has no outputs")
        network = object.__new__(cls)
        network._adopt(allocate(nodes + _SPARE_NODES, features, max(outputs, 1), bool(saved["regression"])))
        for name in _FIELDS:
            if name not in _NUMERIC_PARAMETERS:
                network.state[name] = saved[name]
        for name, array in network.learned.items():
            array[...] = tree[name].view(array.dtype)
        labels = network.learned["nodes"]["label"]
        counts = [value for name, value in saved.items() if layout.STATE[name].kind == "i"]
        if np.any((labels < 0) | (labels >= outputs)) or min(counts) < 0 or max(counts) > 2**62:
            raise ValueError("a count or a node's label is out of range")
        network.configure(Parameters(**tree["parameters"]))
        network._refresh()
        return network
