"""Many named arrays in one block of memory, which a kernel takes as a single address.

The block starts with a directory: four int32 for each array, its offset in units of `UNIT` and its shape.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model
from numba.np.arrayobj import populate_array

UNIT = 8
_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)

Members = dict[str, tuple[Any, int]]
"""For each name, a dtype and a number of dimensions. With none, it is a single record."""


class _BufferType(types.Type):
    def __init__(self, name: str, members: Members) -> None:
        self.members = members
        super().__init__(f"stream_ecos.{name}")


@register_model(_BufferType)
class _BufferModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _BYTE.as_pointer())


def _member_type(buffer: _BufferType, name: str) -> Any:
    dtype, dimensions = buffer.members[name]
    item = from_dtype(np.dtype(dtype))
    return types.Array(item, dimensions, "C") if dimensions else item


@infer_getattr
class _MemberTypes(AttributeTemplate):
    key = _BufferType

    def generic_resolve(self, buffer: _BufferType, name: str) -> Any:  # type: ignore[override]
        return _member_type(buffer, name) if name in buffer.members else None


@lower_getattr_generic(_BufferType)
def _member(context: Any, builder: Any, buffer: _BufferType, start: Any, name: str) -> Any:
    directory, entry = builder.bitcast(start, _INT.as_pointer()), 4 * list(buffer.members).index(name)

    def word(position: int) -> Any:
        value = builder.load(builder.gep(directory, [_INT(entry + position)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return builder.zext(value, _LONG)

    kind, data = _member_type(buffer, name), builder.gep(start, [builder.mul(word(0), _LONG(UNIT))])
    if not isinstance(kind, types.Array):
        return builder.bitcast(data, context.get_value_type(kind))
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [_LONG(np.dtype(buffer.members[name][0]).itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    populate_array(
        array,
        builder.bitcast(data, array.data.type),
        cgutils.pack_array(builder, shape),
        cgutils.pack_array(builder, strides),
        strides[-1],
        None,
    )
    return array._getvalue()


def opener(name: str, members: Members) -> Any:
    """A function for kernels that turns a block's address into a value with the members as attributes."""
    buffer = _BufferType(name, members)

    def open_buffer(_: Any, address: Any) -> Any:
        return buffer(types.int64), lambda *call: call[1].inttoptr(call[3][0], _BYTE.as_pointer())

    return intrinsic(open_buffer)
