"""Laying out the arrays of `kernels.layout` in one block of memory, and moving them to a larger one."""

import ctypes
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from stream_ecos.learners.simd import WIDTH
from stream_ecos.secos.kernels import intervals, layout
from stream_ecos.secos.kernels.buffers import UNIT, Members
from stream_ecos.secos.kernels.layout import CURVE_ROWS, TILE
from stream_ecos.secos.kernels.search import FEW

_LINE = 64  # bytes. Arrays of lanes start on a cache line, so that no load straddles two.
_SMALL_BYTES = 2**15


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Capacity(NamedTuple):
    """What a network has room for. The parts that a small one does without have a size of zero."""

    nodes: int
    inputs: int
    outputs: int
    regression: bool
    rounded: bool
    """Whether the search uses the grid."""
    curves: bool = False
    units: int = 0
    directions: bool = False
    terms: int = 0
    late: bool = False
    """Whether labels come late, so that former weights are kept too."""
    shared: bool = False
    """Whether distances to the nodes that have not changed were worked out beforehand."""
    detection: bool = False


class Plan:
    """Where each array lies in a block."""

    def __init__(self, members: Members, shapes: dict[str, tuple[int, ...]]) -> None:
        self.places: dict[str, tuple[tuple[int, ...], np.dtype, int, int]] = {}
        """For each array: its shape, its type, and the bytes at which it starts and ends."""
        directory, end = [], 16 * len(members)
        for name, (kind, _) in members.items():
            shape, dtype = shapes[name], np.dtype(kind)
            size = math.prod(shape) * dtype.itemsize
            start = round_up(end, _LINE if size and (len(shape) > 1 or name == "terms") else UNIT)
            end = start + size
            self.places[name] = shape, dtype, start, end
            directory.append([start // UNIT, *shape, 0, 0, 0][:4])
        self.directory = np.array(directory, np.uint32).tobytes()
        self.size = round_up(end, UNIT)


@functools.lru_cache(maxsize=512)
def plan_network(room: Capacity) -> Plan:
    wide, rows, target = round_up(room.inputs, WIDTH), len(layout.TABLE_ROWS), int(room.regression)
    deep = round_up(room.outputs, WIDTH) if room.curves else room.outputs
    versions = layout.FORMER + room.late
    tiled = room.nodes > FEW or not room.rounded
    tile_rows = (room.inputs + 1) // 2 if room.rounded else room.inputs + 1
    views = (room.inputs + 2) * room.detection
    return Plan(
        layout.NET,
        {
            "state": (),
            "inputs": (room.inputs,),
            "input_table": (rows, wide),
            "target": (target,),
            "target_table": (rows, WIDTH * target),
            "classes": (room.outputs,),
            "nodes": (room.nodes,),
            "incoming": (room.nodes, wide),
            "outgoing": (room.nodes, room.outputs),
            "former_outgoing": (room.nodes * room.late, room.outputs),
            "directions": ((room.inputs + 1) * room.directions, WIDTH),
            "lines": (room.inputs + 1, versions, deep),
            "curves": (room.inputs * CURVE_ROWS * room.curves, versions, deep),
            "terms": (room.terms,),
            "term_weights": (
                room.terms,
                *((4, max(wide, WIDTH)) if room.detection else (versions, room.outputs)),
            ),
            "hidden": (versions, room.inputs * CURVE_ROWS * bool(room.units), room.units),
            "readout": (versions, room.outputs, room.units),
            "unit_power": (1, room.units),
            "mixer": (layout.MIX + 1, WIDTH),
            "errors": (2, intervals.BINS * target),
            "detector": (int(room.detection),),
            "tallies": (views, layout.PLACES),
            "surprises": (views, layout.PLACES),
            "edition": (1,),
            "tiles": (round_up(room.nodes, TILE) // TILE * tiled, tile_rows, TILE),
            "births": (1, round_up(room.nodes, WIDTH)),
            "slot_of": (room.nodes * room.shared,),
            "node_of": ((room.nodes + 1) * room.shared,),
        },
    )


def plan_work(nodes: int, inputs: int, outputs: int, columns: int) -> Plan:
    wide, deep, slots = round_up(inputs, WIDTH) + WIDTH, round_up(outputs, WIDTH), round_up(nodes, TILE)
    return Plan(
        layout.WORK,
        dict.fromkeys(("raw", "keys", "slots", "present", "numbers"), (wide,))
        | {
            "recall": (),
            "cells": (columns,),
            "raw_target": (1,),
            "active": (2 * WIDTH,),
            "candidates": (slots + 2 * WIDTH,),
            "distances": (layout.DENOMINATOR + 1, slots + WIDTH),
            "per_input": (layout.PACKED_INSTEAD + 1, wide),
            "per_output": (layout.NUMBERS_SCORE + 1, deep),
            "per_active": (layout.SPARE + 1, 2 * WIDTH),
            "per_unit": (2, 8 * WIDTH),
            "parts": (layout.MIX, deep),
        },
    )


class Block:
    """Zeroed memory for a plan. Its arrays are its attributes, as they are in a kernel."""

    __slots__ = ("address", "memory", "plan")

    def __init__(self, plan: Plan) -> None:
        memory = bytearray(plan.size + _LINE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        start = -address % _LINE
        self.plan, self.address, self.memory = (
            plan,
            address + start,
            memoryview(memory)[start : start + plan.size],
        )
        self.memory[: len(plan.directory)] = plan.directory

    def __getattr__(self, name: str) -> Any:
        try:
            shape, dtype, start, _ = self.plan.places[name]
        except KeyError:
            raise AttributeError(name) from None
        array = np.ndarray(shape, dtype, self.memory, start)
        return array if shape else array[()]

    def copy(self) -> "Block":
        twin = Block(self.plan)
        twin.memory[:] = self.memory
        return twin

    def take_over(self, old: "Block") -> None:
        """Copy in what `old` has learned, as far as it fits."""
        if self.plan.size > _SMALL_BYTES or old.plan.size > _SMALL_BYTES:
            return self._take_arrays(old)
        places, sources = _moves(old.plan, self.plan)
        self._words()[places] = old._words().take(sources)

    def _words(self) -> np.ndarray:
        return np.frombuffer(self.memory, np.uint32)

    def _take_arrays(self, old: "Block") -> None:
        for name, (shape, _, start, end) in self.plan.places.items():
            if name == "edition":
                break
            old_shape, _, old_start, old_end = old.plan.places[name]
            size = min(end - start, old_end - old_start)
            if shape[1:] == old_shape[1:]:
                self.memory[start : start + size] = old.memory[old_start : old_start + size]
            elif size:
                fill(getattr(self, name), getattr(old, name))


@functools.lru_cache(maxsize=128)
def _moves(old: Plan, new: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The words of a new block that are taken over, and from which. Thousands of keys' networks grow alike."""
    numbered, moved = Block(old), Block(new)
    numbered._words()[:], moved._words()[:] = np.arange(1, old.size // 4 + 1), 0
    moved._take_arrays(numbered)
    places = np.flatnonzero(moved._words())
    return places, moved._words()[places].astype(np.intp) - 1


def fill(array: np.ndarray, source: np.ndarray) -> None:
    """Copy the corner that both arrays have."""
    corner = tuple(map(slice, map(min, array.shape, source.shape)))
    array[corner] = source[corner]
