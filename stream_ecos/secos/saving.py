"""A network as a tree for the archive, and back.

The block is saved as it lies in memory, which is quick, beside a description that names every field in it.
Where that is not today's layout, fields are copied by name, and those that it lacks start as zero.
"""

import functools
import zlib
from typing import Any

import msgspec
import numpy as np

from stream_ecos.learners.simd import WIDTH
from stream_ecos.secos import growth
from stream_ecos.secos.allocation import Block, Capacity, fill, plan_network
from stream_ecos.secos.kernels import layout
from stream_ecos.secos.kernels.terms import WAYS
from stream_ecos.secos.network import Network
from stream_ecos.secos.parameters import Parameters

_SAVED = list(layout.NET)[: list(layout.NET).index("edition")]
_TABLES = "input_table", "target_table"
_TYPES = {"<f4", "<f8", "|i1", "<i2", "<i4", "<i8"}
_COUNTS = sum(layout.STATE[i].str == "<i8" for i in layout.STATE.names or ())

Fields = dict[str, Any]
"""For each array, its values. Those of records and of tables' rows stand apart, by name."""


class _Field(msgspec.Struct, array_like=True):
    array: str
    name: str | None
    type: str
    start: int
    shape: list[int]
    strides: list[int]


class _Description(msgspec.Struct):
    capacity: dict[str, int | bool]
    fields: list[_Field]


@functools.lru_cache(maxsize=512)
def _description(capacity: Capacity) -> np.ndarray:
    """Compressed JSON."""
    fields = []
    for array in _SAVED:
        shape, dtype, start, _ = plan_network(capacity).places[array]
        strides = [dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        if dtype.fields:
            for name, (kind, offset, *_) in dtype.fields.items():
                fields.append(_Field(array, name, kind.str, start + offset, list(shape), strides))
        elif array in _TABLES:
            for row, name in enumerate(layout.TABLE_ROWS):
                fields.append(
                    _Field(array, name, dtype.str, start + row * strides[0], [shape[1]], strides[1:])
                )
        else:
            fields.append(_Field(array, None, dtype.str, start, list(shape), strides))
    return np.frombuffer(
        zlib.compress(msgspec.json.encode(_Description(capacity._asdict(), fields))), np.uint8
    )


@functools.lru_cache(maxsize=512)
def _read_description(data: bytes) -> tuple[Capacity, list[_Field] | None]:
    """The capacity, and the fields unless they lie as they do today."""
    try:
        description = msgspec.json.decode(zlib.decompressobj().decompress(data, 2**20), type=_Description)
    except (zlib.error, msgspec.MsgspecError) as error:
        raise ValueError(f"its description cannot be read: {error}") from error
    capacity = _capacity(description.capacity)
    return capacity, None if data == _description(capacity).tobytes() else description.fields


def _capacity(sizes: dict[str, Any]) -> Capacity:
    room = Capacity(**{name: Capacity.__annotations__[name](size) for name, size in sizes.items()})
    if (
        min(room) < 0
        or max(room) > 2**24
        or not (room.nodes and room.outputs)
        or (room.outputs > WIDTH and room.outputs % WIDTH)
        or (room.regression and room.outputs > 1)
        or room.units not in (0, 2 * WIDTH, 4 * WIDTH)
        or room.terms % WAYS
        or room.shared
    ):
        raise ValueError("its sizes are impossible")
    return room


@functools.lru_cache(maxsize=64)
def _parameters(*items: tuple[str, Any]) -> Parameters:
    """Thousands of keys' models share one."""
    return Parameters(**dict(items))


def to_state(network: Network) -> dict[str, Any]:
    net = network.net
    return {
        "parameters": dict(vars(network.parameters)),
        "description": _description(network.capacity),
        "block": np.frombuffer(net.memory[: net.plan.places[_SAVED[-1]][3]].tobytes(), np.uint8),
    }


def from_state(tree: dict[str, Any], n_columns: int) -> Network:
    """The inverse of `to_state`. In place of a block, the tree may have a `capacity` and `Fields`.

    It raises `ValueError` rather than let a kernel index out of bounds.
    """
    fields: Fields | None = tree.get("fields")
    if fields is None:
        block = tree["block"].view(np.uint8)
        capacity, described = _read_description(tree["description"].tobytes())
        fields, size = None if described is None else _fields_in(block, described), block.nbytes
    else:
        capacity, size = _capacity(tree["capacity"]), fields["incoming"].nbytes + fields["outgoing"].nbytes
    plan = plan_network(capacity)
    if plan.size > 200 * size + 2**24:
        raise ValueError("its arrays do not match its sizes")
    net = Block(plan)
    if fields is None:
        start, end = len(plan.directory), plan.places[_SAVED[-1]][3]
        net.memory[start:end] = block.data[start:]
    else:
        _take_fields(net, fields)
    _check(net, capacity, n_columns)
    parameters = _parameters(*tree["parameters"].items())
    if net.state["adaptive"] != (parameters.rules == "adaptive"):
        raise ValueError("its rules do not match its network")
    return Network.holding(parameters, capacity, net)


def _fields_in(block: np.ndarray, described: list[_Field]) -> Fields:
    fields: Fields = {}
    for field in described:
        if field.type not in _TYPES or min(field.strides, default=1) < 0:
            raise ValueError(f"a field of type {field.type!r}")
        start = field.start * all(field.shape)
        values = np.ndarray(field.shape, field.type, block.data, start, field.strides)
        if field.name is None:
            fields[field.array] = values
        else:
            fields.setdefault(field.array, {})[field.name] = values
    return fields


def _take_fields(net: Block, fields: Fields) -> None:
    for array in fields.keys() & _SAVED:
        if array == "state":
            for name in fields[array].keys() & set(layout.STATE.names or ()):
                net.state[name] = fields[array][name]
        elif isinstance(fields[array], dict):
            for name, values in fields[array].items():
                fill(getattr(net, array)[layout.TABLE_ROWS.index(name) if array in _TABLES else name], values)
        else:
            fill(getattr(net, array), fields[array])


def _check(net: Block, room: Capacity, n_columns: int) -> None:
    state = net.state
    counts = state.item()[:_COUNTS]
    n_nodes, n_inputs, n_outputs = (int(state[name]) for name in ("n_nodes", "n_inputs", "n_outputs"))
    if min(counts) < 0 or max(counts) > 2**62 or n_nodes > room.nodes or n_inputs > room.inputs:
        raise ValueError("a count is out of range")
    if n_outputs > room.outputs or state["regression"] != room.regression or room.regression > n_outputs:
        raise ValueError("its outputs do not match its sizes")
    if n_nodes and net.nodes["label"][:n_nodes].view(np.uint32).max() >= n_outputs:
        raise ValueError("a node's label is out of range")
    adaptive = bool(state["adaptive"])
    if room.rounded != (adaptive and not state["unrounded"]):
        raise ValueError("its search does not match its rules")
    inputs = net.inputs[:n_inputs]
    parts = inputs["part"].tolist()
    for part, source, lane in zip(parts, inputs["source"].tolist(), inputs["lane"].tolist(), strict=True):
        if part == layout.EFFECT:
            fits = (
                0 <= source < n_inputs
                and parts[source] in (layout.SECONDS, layout.CODE)
                and 0 <= lane < room.outputs
            )
        else:
            fits = part == layout.DIRECTION or (0 <= part < layout.EFFECT and 0 <= source < n_columns)
        if not fits or (part and not adaptive):
            raise ValueError("its inputs do not match its features")
    growth.count_inputs(net)
    first, count = int(state["first_direction"]), int(state["n_directions"])
    if count > WIDTH * room.directions or parts[first : first + count].count(layout.DIRECTION) < count:
        raise ValueError("its directions do not match its inputs")
