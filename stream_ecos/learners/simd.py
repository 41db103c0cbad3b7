"""Sixteen float32 values as one numba value, so that kernels spell out their own SIMD.

LLVM maps the type to whatever vector registers the processor has. Every operation is lane by lane or a
fixed tree, so results do not depend on how a compiler would have reordered a loop. Wherever an operation
takes lanes, a number stands for that number in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from stream_ecos.learners.inlining import OPTIONS as OPTIONS
from stream_ecos.learners.inlining import kernel as kernel

WIDTH = 16

_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic

_INT, _SHORT = ir.IntType(32), ir.IntType(16)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
_SHORTS = ir.VectorType(_SHORT, 2 * WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("stream_ecos.lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _widen(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    widened = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if kind != _LANES:
            value = builder.insert_element(
                _FLOATS(None), context.cast(builder, value, kind, types.float32), _INT(0)
            )
            value = builder.shuffle_vector(value, value, _INTS(None))
        widened.append(value)
    return widened


def _operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns `emit(builder, *vectors)` into a function for kernels that returns a `result`."""

    def define(emit: Callable[..., Any]) -> Any:
        def stub(*_: Any) -> Any:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            return result

        type_callable(stub)(lambda context: typer)
        lower_builtin(stub, types.VarArg(types.Any))(lambda *call: emit(call[1], *_widen(*call)))
        return stub

    return define


def _arithmetic(function: Any, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        return _LANES if _LANES in (a, b) else None

    type_callable(function)(lambda context: typer)
    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *pair)(lambda *call: getattr(call[1], instruction)(*_widen(*call)))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(getattr(operator, _name), _instruction)
    _arithmetic(getattr(operator, f"i{_name}"), _instruction)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, vectors)


def _each(value: float, kind: Any = _FLOATS) -> Any:
    return kind([value] * WIDTH)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _pick(builder: Any, vector: Any, positions: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(positions))(positions))


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for step in (8, 4, 2, 1):
        vector = combine(vector, _pick(builder, vector, [i ^ step for i in range(WIDTH)]))
    return builder.extract_element(vector, _INT(0))


def _polynomial(builder: Any, x: Any, *coefficients: float) -> Any:
    """Horner's rule, highest power first."""
    result = _each(coefficients[0])
    for coefficient in coefficients[1:]:
        result = _llvm(builder, "fmuladd", result, x, _each(coefficient))
    return result


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pairs = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, array_type, array, index), _FLOATS.as_pointer()
    )


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The sixteen values of a C-ordered float32 `array` that start at the tuple `index`."""
    return _LANES(array, index), lambda *call: call[1].load(_pointer(*call), align=4)


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)

    return types.void(array, index, _LANES), emit


@_operation(_LANES)
def splat(builder: Any, value: Any) -> Any:
    return value


@_operation(_LANES)
def count_from(builder: Any, start: Any) -> Any:
    return builder.fadd(start, _FLOATS([float(lane) for lane in range(WIDTH)]))


@_operation(_LANES)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _llvm(builder, "fmuladd", a, b, c)


@_operation(_LANES)
def magnitude(builder: Any, a: Any) -> Any:
    return _llvm(builder, "fabs", a)


@_operation(_LANES)
def sqrt(builder: Any, a: Any) -> Any:
    return _llvm(builder, "sqrt", a)


minimum = _operation(_LANES)(_smaller)
maximum = _operation(_LANES)(_larger)


@_operation(_LANES)
def clip(builder: Any, a: Any, low: Any, high: Any) -> Any:
    return _smaller(builder, _larger(builder, a, low), high)


@_operation(_LANES)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(_LANES)
def if_nan(builder: Any, a: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_unordered("uno", a, a), then, otherwise)


@_operation(types.int64)
def bits_at_most(builder: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i tells whether a[i] <= b[i]."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(WIDTH)), ir.IntType(64))


@_operation(types.float32)
def total(builder: Any, a: Any) -> Any:
    return _fold(builder, a, builder.fadd)


@_operation(types.float32)
def largest(builder: Any, a: Any) -> Any:
    return _fold(builder, a, lambda x, y: _larger(builder, x, y))


@_operation(_LANES)
def exp(builder: Any, a: Any) -> Any:
    """e ** a to five digits, for a <= 0. It stops at e ** -30, which keeps products clear of denormals."""
    twos = builder.fmul(_larger(builder, a, _each(-30.0)), _each(1.4426950409))
    whole = builder.fptosi(builder.fsub(twos, _each(0.5)), _INTS)
    rest = builder.fmul(builder.fsub(twos, builder.sitofp(whole, _FLOATS)), _each(0.6931471806))
    power = builder.shl(builder.add(whole, _each(127, _INTS)), _each(23, _INTS))
    series = _polynomial(builder, rest, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0)
    return builder.fmul(series, builder.bitcast(power, _FLOATS))


@_operation(_LANES)
def log(builder: Any, a: Any) -> Any:
    """ln(a) to five digits, for a > 0: with a = m * 2 ** n and m near 1, it is n ln 2 + 2 atanh((m-1)/(m+1))."""
    bits = builder.bitcast(a, _INTS)
    twos = builder.ashr(builder.sub(bits, _each(0x3F3504F3, _INTS)), _each(23, _INTS))
    m = builder.bitcast(builder.sub(bits, builder.shl(twos, _each(23, _INTS))), _FLOATS)
    t = builder.fdiv(builder.fsub(m, _each(1.0)), builder.fadd(m, _each(1.0)))
    series = builder.fmul(t, _polynomial(builder, builder.fmul(t, t), 2 / 5, 2 / 3, 2.0))
    return _llvm(builder, "fmuladd", builder.sitofp(twos, _FLOATS), _each(0.6931471806), series)


@_operation(types.float32)
def lane(builder: Any, a: Any, index: Any) -> Any:
    return builder.extract_element(a, builder.fptosi(builder.extract_element(index, _INT(0)), _INT))


@_operation(_LANES)
def pack(builder: Any, a: Any) -> Any:
    """The whole parts of `a` as 16-bit integers, in pairs that take the bits of the first eight lanes."""
    short = builder.trunc(builder.fptosi(a, _INTS), ir.VectorType(_SHORT, WIDTH))
    return builder.bitcast(_pick(builder, short, [*range(WIDTH)] * 2), _FLOATS)


@_operation(_LANES)
def packed_gaps(builder: Any, a: Any, b: Any) -> Any:
    """|a - b| for packed 16-bit integers, around the circle of 65,536."""
    gaps = builder.sub(builder.bitcast(b, _SHORTS), builder.bitcast(a, _SHORTS))
    gaps = builder.select(builder.icmp_signed("<", gaps, _SHORTS(None)), builder.neg(gaps), gaps)
    return builder.bitcast(gaps, _FLOATS)


@_operation(_LANES)
def packed_beyond(builder: Any, *packed: Any) -> Any:
    """For packed gaps, limit and instead: `instead` where a gap is over the limit, and else the gap."""
    gaps, limit, instead = (builder.bitcast(vector, _SHORTS) for vector in packed)
    return builder.bitcast(builder.select(builder.icmp_unsigned(">", gaps, limit), instead, gaps), _FLOATS)


@_operation(_LANES)
def add_packed_products(builder: Any, sums: Any, *packed: Any) -> Any:
    """For packed a and b: add both of a lane's a * b to its 32-bit integer in `sums`."""
    a, b = (
        builder.sext(builder.bitcast(vector, _SHORTS), ir.VectorType(_INT, 2 * WIDTH)) for vector in packed
    )
    products = builder.mul(a, b)
    both = builder.add(*(_pick(builder, products, [*range(first, 2 * WIDTH, 2)]) for first in (0, 1)))
    return builder.bitcast(builder.add(builder.bitcast(sums, _INTS), both), _FLOATS)


@_operation(_LANES)
def from_integers(builder: Any, sums: Any) -> Any:
    return builder.sitofp(builder.bitcast(sums, _INTS), _FLOATS)


@_intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda *call: call[1].ctpop(call[3][0])


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda *call: call[1].cttz(call[3][0], ir.IntType(1)(0))


@_intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """A float64's bit pattern."""
    return types.int64(types.float64), lambda *call: call[1].bitcast(call[3][0], ir.IntType(64))


@_operation(_LANES)
def floor(builder: Any, a: Any) -> Any:
    return _llvm(builder, "floor", a)


@_operation(_LANES)
def if_since(builder: Any, stamps: Any, since: Any, then: Any, otherwise: Any) -> Any:
    """For lanes whose bits are 32-bit counters that wrap around: `then` where `stamps` have reached `since`."""
    lead = builder.sub(builder.bitcast(stamps, _INTS), builder.bitcast(since, _INTS))
    return builder.select(builder.icmp_signed(">=", lead, _INTS(None)), then, otherwise)


@_intrinsic
def stamp(_: Any, count: Any) -> Any:
    """The low 32 bits of a count, as the bits of a float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.trunc(arguments[0], _INT), ir.FloatType())

    return types.float32(types.int64), emit


def _in_row(context: Any, builder: Any, signature: Any, arguments: Any, whole: Any, masked: Any) -> None:
    """Emit `whole(pointer)` if the array's rows fill the lanes, and else `masked(pointer, mask)`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    width, pointer = (
        cgutils.unpack_tuple(builder, array.shape)[-1],
        _pointer(context, builder, signature, arguments),
    )
    with builder.if_else(builder.icmp_signed(">=", width, width.type(WIDTH))) as (wide, narrow):
        with wide:
            whole(pointer)
        with narrow:
            widths = builder.insert_element(_INTS(None), builder.trunc(width, _INT), _INT(0))
            masked(
                pointer,
                builder.icmp_signed("<", _INTS(list(range(WIDTH))), _pick(builder, widths, [0] * WIDTH)),
            )


def _masked(builder: Any, verb: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.masked.{verb}.v{WIDTH}f32.p0")
    return builder.call(function, arguments)


@_intrinsic
def load_row(_: Any, array: Any, index: Any) -> Any:
    """`load` for an array whose rows may be narrower than the lanes. The lanes past the row are zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = cgutils.alloca_once(builder, _FLOATS)
        _in_row(
            *(context, builder, signature, arguments),
            lambda pointer: builder.store(builder.load(pointer, align=4), result),
            lambda pointer, mask: builder.store(
                _masked(builder, "load", _FLOATS, pointer, _INT(4), mask, _FLOATS(None)), result
            ),
        )
        return builder.load(result)

    return _LANES(array, index), emit


@_intrinsic
def store_row(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`store` for an array whose rows may be narrower than the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _in_row(
            *(context, builder, signature, arguments),
            lambda pointer: builder.store(arguments[2], pointer, align=4),
            lambda pointer, mask: _masked(
                builder, "store", ir.VoidType(), arguments[2], pointer, _INT(4), mask
            ),
        )

    return types.void(array, index, _LANES), emit
