"""A vector of 16 floats for Numba kernels, in portable LLVM IR.

Kernels spell out their lanes and never leave vectorising to the compiler. That fixes the order of every sum, so a
result has the same bits at any vector width. `+ - * /` work on vectors, and spread a scalar over all lanes.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import inlined

Vector: TypeAlias = Any  # 16 float32 lanes
Memory: TypeAlias = Any  # a pointer, or a contiguous array

LANES = 16
NEVER = np.float32(-1e30)  # the logit of a token that cannot occur; finite, so arithmetic on it makes no NaN
I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, INTS, SHORTS = (ir.VectorType(kind, LANES) for kind in (F32, I32, I16))
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, FLOATS)


vector = VectorType()


def lanes(indices: Iterable[int]) -> Any:
    listed = list(indices)
    return ir.Constant(ir.VectorType(I32, len(listed)), listed)


def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, I32(0))
    return builder.shuffle_vector(first, first, lanes([0] * LANES))


def read(builder: Any, base: Any, index: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(base, [index]), kind.as_pointer()), align=1, typ=kind)


def write(builder: Any, base: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(base, [index]), value.type.as_pointer()), align=1)


def fetch_early(builder: Any, address: Any, to_write: bool = False) -> None:
    pointer = I8.as_pointer()
    signature = ir.FunctionType(ir.VoidType(), [pointer, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, pointer), I32(int(to_write)), I32(3), I32(1)])


def _lower(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if wanted is Memory:
        return context.make_array(given)(context, builder, value).data if isinstance(given, types.Array) else value
    if wanted == vector and given != vector:
        return broadcast(builder, context.cast(builder, value, given, types.float32))
    return context.cast(builder, value, given, wanted)


def instruction(result: Any, *parameters: Any, callee: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Turn `build(builder, *values)` into a function that kernels can call, or into the operator `callee`."""

    def register(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lowered = (_lower(context, builder, *each) for each in zip(values, signature.args, parameters, strict=True))
            built = build(builder, *lowered)
            return context.get_dummy_value() if result == types.void else built

        if callee:
            type_callable(callee)(lambda _: lambda left, right: vector if vector in (left, right) else None)
            for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
                lower_builtin(callee, *operands)(generate)
            return callee

        def typer(typing_context: Any, *arguments: Any) -> Any:
            def spread(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                return generate(context, builder, result(*arguments), cgutils.unpack_tuple(builder, packed[0]))

            return result(types.StarArgTuple.from_types(arguments)), spread

        typer.__name__ = build.__name__
        return intrinsic(typer)

    return register


for _operators, _name in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
):
    for _operator in _operators:
        instruction(vector, vector, vector, callee=_operator)(getattr(ir.IRBuilder, _name))


def caller(count: int) -> Any:
    """An instruction that calls the `entry_point` at an address, with this many integers."""

    def call(builder: Any, address: Any, *arguments: Any) -> None:
        builder.call(builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [I64] * count).as_pointer()), arguments)

    return instruction(types.void, *[types.int64] * (1 + count))(call)


def _pointer_to(kind: Any, element: Any) -> Any:
    return instruction(types.CPointer(kind), types.int64)(
        lambda builder, at: builder.inttoptr(at, element.as_pointer())
    )


floats_at = _pointer_to(types.float32, F32)
shorts_at = _pointer_to(types.int16, I16)
pairs_at = _pointer_to(types.int32, I32)
longs_at = _pointer_to(types.int64, I64)


@instruction(vector, vector)
def splat(builder: Any, value: Any) -> Any:
    return value


@instruction(vector, Memory, types.int64)
def load(builder: Any, memory: Any, index: Any) -> Any:
    return read(builder, memory, index, FLOATS)


@instruction(types.void, Memory, types.int64, vector)
def store(builder: Any, memory: Any, index: Any, value: Any) -> None:
    write(builder, memory, index, value)


@instruction(vector, Memory, types.int64)
def load_shorts(builder: Any, memory: Any, index: Any) -> Any:
    return builder.sitofp(read(builder, memory, index, SHORTS), FLOATS)


@instruction(types.void, Memory, types.int64, vector)
def store_shorts(builder: Any, memory: Any, index: Any, value: Any) -> None:
    """Round to the nearest integer, which must fit 16 bits."""
    bits = builder.bitcast(builder.fadd(value, FLOATS(ROUNDER)), INTS)
    write(builder, memory, index, builder.trunc(bits, SHORTS))


@instruction(types.void, Memory, types.int64)
def prefetch(builder: Any, memory: Any, index: Any) -> None:
    fetch_early(builder, builder.gep(memory, [index]))


@instruction(types.void, Memory, types.int64)
def prefetch_to_write(builder: Any, memory: Any, index: Any) -> None:
    """Also takes the line from the other cores, which a store would have to wait for."""
    fetch_early(builder, builder.gep(memory, [index]), to_write=True)


@instruction(vector, vector, vector, vector, vector)
def if_below(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@instruction(types.int64, vector, vector)
def lanes_above(builder: Any, left: Any, right: Any) -> Any:
    """A bit for each lane. `first_lane(bits)` and `bits &= bits - 1` walk through them."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", left, right), I16), I64)


@instruction(types.int64, types.int64)
def first_lane(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


maximum = instruction(vector, vector, vector)(_larger)


@instruction(vector, vector)
def absolute(builder: Any, value: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(value, INTS), INTS(0x7FFFFFFF)), FLOATS)


@instruction(vector)
def lane_numbers(builder: Any) -> Any:
    return FLOATS([float(lane) for lane in range(LANES)])


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def reduce(builder: Any, value: Any) -> Any:
        for half in (8, 4, 2, 1):
            low, high = (builder.shuffle_vector(value, value, lanes(range(at, at + half))) for at in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, I32(0))

    return instruction(types.float32, vector)(reduce)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_larger)


@instruction(vector, vector)
def _power_of_two(builder: Any, rounded: Any) -> Any:
    """2 to the power of the integer that `ROUNDER` left in the low bits."""
    return builder.bitcast(builder.shl(builder.add(builder.bitcast(rounded, INTS), INTS(127)), INTS(23)), FLOATS)


@instruction(types.float32, types.int32)
def from_bits(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, F32)


@instruction(types.int32, types.float32)
def to_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I32)


@inlined
def exp(x: Vector) -> Vector:
    """Good to 2e-7 for x up to 80, and 0 below -60, which keeps slow subnormal numbers out of what follows."""
    held = maximum(-60, x)
    rounded = held * 1.442695041 + ROUNDER
    whole = rounded - ROUNDER
    r = held - whole * 0.693359375 + whole * 2.12194440e-4  # ln 2 in two parts, the first exact
    series = 1 + r * (1 + r * (0.49999231 + r * (0.16667114 + r * (0.04189012 + r * 0.00831253))))
    return if_below(x, -60, 0, series * _power_of_two(rounded))


@inlined
def log(x: float) -> float:
    """The logarithm of a positive number, to float64 accuracy, without libm, whose last bit differs between systems."""
    exponent = (to_bits(x * 1.4142135) >> 23) - 127
    mantissa = x / from_bits((exponent + 127) << 23)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for odd in range(19, 0, -2):
        series = series * z * z + 1.0 / odd
    return float(exponent * 0.6931471805599453 + 2.0 * z * series)
