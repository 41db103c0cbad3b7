"""A network's block of memory, and the calls that hand it to the compiled loop."""

import functools
import itertools
import math
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numba
import numpy as np

from stream_ecos.rows.cells import Terms
from stream_ecos.secos import growth, review
from stream_ecos.secos.allocation import Block, Capacity, plan_network, plan_work, round_up
from stream_ecos.secos.kernels import layout
from stream_ecos.secos.kernels.layout import Batch
from stream_ecos.secos.kernels.mixing import FIRST_WEIGHTS
from stream_ecos.secos.kernels.step import compiled_loop
from stream_ecos.secos.parameters import NUMERIC, Parameters

NO_TERMS = Terms(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
_NO_ROWS, _NOT_KNOWN = np.empty((0, 0)), np.empty((0, 0), np.float32)
_EMPTY = Batch(np.empty(0, layout.STEPS), _NO_ROWS, *NO_TERMS, _NO_ROWS, _NOT_KNOWN, 0.0)
_STEP, _WORD = struct.Struct("qqqddd").pack_into, struct.Struct("q")
_STATE_AT = 16 * len(layout.NET)
_NODES_AT, _LEARNED_AT = (_STATE_AT + layout.STATE.fields[name][1] for name in ("n_nodes", "n_learned"))  # type: ignore[index]
_EDITIONS = itertools.count(1)


@functools.cache
def loop(detects: bool = False) -> Callable[[int, Batch, int, bool], int]:
    """The compiled loop. The first call in an installation compiles it; later processes load it from a cache."""
    return compiled_loop(numba.typeof(_EMPTY), detects)


class Recalled(NamedTuple):
    """What a batch's steps answered, each before it learned."""

    answers: np.ndarray
    """Class numbers, with -1 for none, or estimates."""
    probabilities: np.ndarray
    novelties: np.ndarray
    margins: np.ndarray
    """Half the width of a regressor's intervals; NaN while it cannot say."""


class _Workspace:
    """One thread's working arrays, which all networks share, and a batch of one step."""

    def __init__(self) -> None:
        self.sizes = 0, 0, 0, 0
        self.steps = np.zeros(1, layout.STEPS)
        self.step, self.results = self.steps.view(np.uint8).data, self.steps.view(np.float64).data
        self.rebuild = _EMPTY._replace(steps=np.zeros(1, layout.STEPS))
        self.rebuild.steps["row"] = layout.REBUILD
        self.capacity: Capacity | None = None
        self.cells: Any = None
        self.terms: Any = None
        self.work: Any = None

    def fit(self, room: Capacity, columns: int) -> int:
        """Make room for such a network, and return the working arrays' address."""
        if room is not self.capacity or columns > self.sizes[3]:
            nodes, inputs, outputs, width = self.sizes
            if room.nodes > nodes or room.inputs > inputs or room.outputs > outputs or columns > width:
                sizes = tuple(map(max, self.sizes, (room.nodes, room.inputs, room.outputs, columns)))
                self.sizes, self.work, self.cells = sizes, Block(plan_work(*sizes)), None  # type: ignore[assignment]
            self.capacity = room
        return self.work.address

    def hold(self, cells: np.ndarray, terms: Terms) -> None:
        self.cells, self.terms = cells, terms
        self.batch = Batch(self.steps, cells, *terms, _NO_ROWS, _NOT_KNOWN, 0.0)
        self.with_probabilities = self.batch._replace(probabilities=np.zeros((1, self.sizes[2])))
        self.probabilities = self.with_probabilities.probabilities[0].data


class _Local(threading.local):
    def __init__(self) -> None:
        self.workspace = _Workspace()


_local = _Local()


class Network:
    """A SECoS over numbered columns and outputs. Any number of threads may recall at once, if none learns."""

    __slots__ = ("capacity", "changed_units", "known", "net", "parameters")

    def __init__(self, parameters: Parameters, regression: bool = False) -> None:
        adaptive = parameters.rules == "adaptive"
        self._adopt(Capacity(growth.FIRST_NODES, 0, 1 if regression else 2, regression, adaptive))
        state = self.net.state
        state["adaptive"], state["regression"], state["n_outputs"] = adaptive, regression, regression
        state["sharpness"], state["next_review"] = 4.0, review.FIRST_REVIEW
        self.net.target["sentinel"] = self.net.target["stray"] = math.nan
        self.net.target_table[layout.CAP, :1] = math.inf
        if not regression:
            self.net.mixer[layout.MIX, : layout.MIX] = FIRST_WEIGHTS
        self.configure(parameters)

    def _adopt(self, capacity: Capacity, net: Block | None = None) -> None:
        self.capacity, self.net = capacity, net or Block(plan_network(capacity))
        self.known = _NOT_KNOWN
        self.changed_units: Sequence[int] = ()
        """The columns that have changed their units since their owner last cleared this."""
        self._renew()

    @classmethod
    def holding(cls, parameters: Parameters, capacity: Capacity, net: Block) -> Self:
        """The network whose learned arrays are in `net`. They must have been checked."""
        network = object.__new__(cls)
        network._adopt(capacity, net)
        network.configure(parameters)
        return network

    def _renew(self) -> None:
        _WORD.pack_into(self.net.memory, self.net.plan.places["edition"][2], next(_EDITIONS))

    def configure(self, parameters: Parameters) -> None:
        """Take new parameters. A smaller budget evicts at once."""
        self.parameters, state = parameters, self.net.state
        for field in NUMERIC:
            state[field.name] = getattr(parameters, field.name)
        self._rebuild()

    def _rebuild(self) -> None:
        self._renew()
        if self.n_nodes and (self.n_nodes > self.parameters.max_nodes or not self.capacity.shared):
            workspace = _local.workspace
            workspace.rebuild.steps["network"] = self.net.address
            loop(self.capacity.detection)(workspace.fit(self.capacity, 0), workspace.rebuild, 0, False)

    def resize(self, capacity: Capacity) -> None:
        """Move to a block of another capacity. What is derived is left to be rebuilt."""
        if capacity != self.capacity:
            self.capacity, old = capacity._replace(shared=False), self.net
            self.net = Block(plan_network(self.capacity))
            self.net.take_over(old)

    @property
    def n_nodes(self) -> int:
        return _WORD.unpack_from(self.net.memory, _NODES_AT)[0]

    @property
    def n_learned(self) -> int:
        return _WORD.unpack_from(self.net.memory, _LEARNED_AT)[0]

    @property
    def nbytes(self) -> int:
        return self.net.plan.size

    def reserve(self, features: int, outputs: int) -> None:
        """Nothing is needed: the network grows when a row needs it to."""

    def clear_column(self, column: int) -> None:
        growth.drop_column(self.net, column)
        self._rebuild()

    def drop_outputs(self, numbers: Sequence[int]) -> None:
        growth.drop_outputs(self, numbers)
        self._rebuild()

    def _make_room(self, cells: np.ndarray, target: float, n_terms: int, delay: int) -> None:
        if self.parameters.rules == "adaptive" and self.n_learned >= self.net.state["next_review"]:
            self.changed_units = [*self.changed_units, *review.review(self)]
        growth.make_room(self, cells, target, n_terms, delay)

    def _finish(self, batch: Batch, done: int) -> None:
        """Make the room that step `done` needs, and go on to the batch's end."""
        while done < len(batch.steps):
            _, row, delay, target, *_ = batch.steps[done].item()
            n_terms = int(batch.starts[row + 1] - batch.starts[row]) if len(batch.starts) else 0
            old = self.net
            self._make_room(
                batch.cells[row], target, n_terms, self.parameters.label_delay if delay < 0 else delay
            )
            self._rebuild()
            if self.net is not old:
                batch.steps["network"][done:] = self.net.address
            done = loop(self.capacity.detection)(
                _local.workspace.fit(self.capacity, batch.cells.shape[1]), batch, done, True
            )

    def step(
        self,
        cells: np.ndarray,
        terms: Terms = NO_TERMS,
        target: float = 0.0,
        weight: float = 0.0,
        delay: int = -1,
        into: list[float] | None = None,
    ) -> float:
        """`run` for one row, at a tenth of the overhead. It is quickest if `cells` and `terms` are used again.

        `cells` is a C-ordered float64 array of one row, at least as wide as any that was learned. Class
        probabilities, if wanted, are added to `into`, with padding after them. Without it, a row that is learned
        is not answered.
        """
        workspace = _local.workspace
        if (
            self.capacity is not workspace.capacity
            or cells is not workspace.cells
            or terms is not workspace.terms
        ):
            workspace.fit(self.capacity, cells.shape[1])
            if cells is not workspace.cells or terms is not workspace.terms:
                workspace.hold(cells, terms)
        _STEP(
            workspace.step,
            0,
            self.net.address,
            0,
            delay,
            target,
            weight,
            math.nan if weight and into is None else 0.0,
        )
        batch = workspace.batch if into is None else workspace.with_probabilities
        done = loop(self.capacity.detection)(workspace.work.address, batch, 0, False)
        if into is not None:
            into += workspace.probabilities[: self.capacity.outputs].tolist()
        if not done:
            self._finish(batch, 0)
        return workspace.results[5]

    def novelty(self, cells: np.ndarray, terms: Terms) -> float:
        """d / (d + usual d) for the nearest node; under the paper's rules, d itself."""
        self.step(cells, terms)
        return _local.workspace.results[6]

    def interval(self, cells: np.ndarray, terms: Terms, coverage: float) -> tuple[float, float]:
        """For one row, a regressor's estimate and the margin around it."""
        estimate, workspace = self.step(cells, terms), _local.workspace
        loop(self.capacity.detection)(
            workspace.work.address, workspace.batch._replace(coverage=coverage), 0, False
        )
        return estimate, workspace.results[7]

    def working(self, cells: np.ndarray, terms: Terms = NO_TERMS) -> tuple[Block, Recalled]:
        """Recall one row, and return all that was worked out on the way, which holds until this thread's next call."""
        recalled = self.run(cells, np.zeros(1), np.zeros(1), terms=terms, probabilities=True)
        return _local.workspace.work, recalled

    def run(
        self,
        cells: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        order: np.ndarray | None = None,
        *,
        terms: Terms | None = None,
        delays: np.ndarray | int | None = None,
        classes: int = 0,
        probabilities: bool = False,
        coverage: float = 0.0,
    ) -> Recalled:
        """Step i answers row `order[i]`, and then learns it unless `weights[i]` is zero. By default a step is a row.

        `targets` go by row, and `weights` and `delays` by step. Classes are numbered in the order in which they
        are first learned, and `classes` is how many there will be afterwards.
        """
        state = self.net.state
        if cells.shape[1] < state["n_columns"]:
            raise ValueError(f"rows of {cells.shape[1]} values for a network of {state['n_columns']} columns")
        steps = np.zeros(len(cells if order is None else order), layout.STEPS)
        steps["network"], steps["weight"], steps["delay"] = (
            self.net.address,
            weights,
            -1 if delays is None else delays,
        )
        steps["row"], steps["target"] = (
            (np.arange(len(steps)), targets) if order is None else (order, targets[order])
        )
        wanted = probabilities and not self.capacity.regression
        chances = np.zeros((len(steps), max(classes, int(state["n_outputs"])))) if wanted else _NO_ROWS
        cells = np.require(cells, np.float64, ["C", "A"])
        batch = Batch(steps, cells, *(terms or NO_TERMS), chances, self.known, float(coverage))
        self._finish(
            batch,
            loop(self.capacity.detection)(
                _local.workspace.fit(self.capacity, cells.shape[1]), batch, 0, False
            ),
        )
        return Recalled(
            steps["answer"],
            chances if wanted else np.empty((len(steps), 0)),
            steps["novelty"],
            steps["margin"],
        )

    def copy(self, *, room: int = 0, known: np.ndarray | None = None) -> Self:
        """An independent network, with room for at least `room` more nodes.

        With `known` from `distances_to(cells)`, the copy searches only the nodes that it has changed. It may
        then run only on those `cells`.
        """
        twin = object.__new__(type(self))
        twin.parameters = self.parameters
        capacity = self.capacity
        if known is None and self.n_nodes + room <= capacity.nodes:
            twin._adopt(capacity, self.net.copy())
            return twin
        twin._adopt(capacity._replace(nodes=max(self.n_nodes + room, 1), shared=known is not None))
        twin.net.take_over(self.net)
        if known is not None:
            twin.net.slot_of[:], twin.known = -1, known
        twin._rebuild()
        return twin

    def distances_to(self, cells: np.ndarray) -> np.ndarray:
        """Rows by nodes. Only under the paper's rules do they stay true while the network learns."""
        known = np.empty((len(cells), round_up(self.n_nodes, 16)), np.float32)
        row = np.empty((1, cells.shape[1]))
        for values, distances in zip(cells, known, strict=True):
            row[0] = values
            self.step(row)
            distances[:] = _local.workspace.work.distances[layout.BY_NODE, : len(distances)]
        return known
